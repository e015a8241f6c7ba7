"""Whole FixMatch steps on a GPU, of semibench beside semilearn 0.3.2.

A workload's contestants warm up side by side. Then they take turns, each alone on the card.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from contestant import Contestant, Failed, Order, Steps, prepare_to_fork, take, timed
from semibench.augment.prefetch import MOST_STEPS
from semibench.common.errors import WARNING_PREFIX
from workloads import WORKLOADS, Workload, add_workloads_argument

# Both libraries prepare their kernels anew for each width of a batch of texts.
WARM_UP_STEPS = {"image": 32, "audio": 48, "text": 256}
# The batches that the peer prepares while it waits, for each of its `num_workers`.
PREFETCHED = 4
MANY_LOADERS = 4
LONGEST_KERNELS = 12
PEER, DEFAULT = "semilearn", "semibench"

type Entry = tuple[str, Workload, str]
type Figures = dict[str, Any]


def line_up(workload: Workload, compiles: bool) -> dict[str, Entry]:
    """Each contestant's side, workload and precision."""
    entries = {PEER: ("peer", workload, "float32"), f"{PEER}, mixed": ("peer", workload, "mixed")}
    if workload.peer_workers < MANY_LOADERS:
        fed = replace(workload, peer_workers=MANY_LOADERS)
        entries[f"{PEER}, mixed, more loaders"] = "peer", fed, "mixed"
    entries[f"{DEFAULT}, no graphs"] = "ours", replace(workload, cuda_graphs=False), "auto"
    entries[DEFAULT] = "ours", workload, "auto"
    if compiles:
        entries[f"{DEFAULT}, compiled"] = "ours", replace(workload, compile=True), "auto"
    return entries


def profiled(steps: int) -> Steps[Figures]:
    """For one step: the kernels, the host's calls that launch them, and the time that they take."""
    on_gpu = torch.cuda.is_initialized()
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as trace:
        yield from take(steps)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        trace.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_bytes())["traceEvents"]
    kernels = [each for each in events if each.get("cat") == "kernel"]
    calls = [each["name"] for each in events if each.get("cat") in ("cuda_runtime", "cuda_driver")]
    times: Counter[str] = Counter()
    for kernel in kernels:
        times[kernel["name"]] += kernel["dur"] / 1000 / steps
    return {
        "kernels": len(kernels) / steps,
        "launches": sum("Launch" in name for name in calls) / steps,
        "graphs": sum("GraphLaunch" in name for name in calls) / steps,
        "busy_ms": covered((each["ts"], each["dur"]) for each in kernels) / 1000 / steps,
        "gb": torch.cuda.max_memory_reserved() / 1e9,
        "card": torch.cuda.get_device_name() if on_gpu else "none",
        "longest_kernels_ms": dict(times.most_common(LONGEST_KERNELS)),
    }


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """The time that spans of a start and a duration cover, overlaps counted once."""
    total = reached = 0.0
    for start, duration in sorted(spans):
        total += max(0, start + duration - max(start, reached))
        reached = max(reached, start + duration)
    return total


def measure(name: str, options: argparse.Namespace) -> tuple[dict[str, Figures], bool]:
    """Each contestant's figures, and whether all held out. One that fails is left out."""
    workload = WORKLOADS[name]
    entries = line_up(workload, options.compile)
    copies = {f"copy {number}": entries[DEFAULT] for number in range(1, options.share)}
    times: dict[str, list[float]] = {label: [] for label in entries}
    with ExitStack() as stack:
        running = {
            label: stack.enter_context(
                Contestant(side, varied, options.device, precision, start="fork")
            )
            for label, (side, varied, precision) in (entries | copies).items()
        }

        def together(labels: Iterable[str], order: Order, *arguments: object) -> dict[str, Any]:
            asked, answers = [each for each in labels if each in running], {}
            for label in asked:
                running[label].tell(order, *arguments)
            for label in asked:
                try:
                    answers[label] = running[label].answer(options.patience)
                except Failed as failure:
                    print(f"{name}: {failure}", file=sys.stderr)
                    del running[label]
            return answers

        together(running, take, WARM_UP_STEPS[workload.modality])
        for _ in range(options.rounds):
            for label, (side, varied, _) in entries.items():
                together([label], take, 2 + PREFETCHED * varied.peer_workers * (side == "peer"))
                times[label] += together([label], timed, MOST_STEPS, options.seconds).values()
        shared = together([DEFAULT, *copies], timed, MOST_STEPS, 2 * options.seconds)
        # Last, because a process that has been profiled stays slower.
        found = {
            k: v for each in entries for k, v in together([each], profiled, MOST_STEPS).items()
        }
        for label, figures in found.items():
            lines = running[label].output().splitlines()
            figures["warnings"] = [each for each in lines if each.startswith(WARNING_PREFIX)]
            figures |= {"ms": statistics.median(times[label]), "rounds_ms": times[label]}
    if DEFAULT in found and len(shared) > 1:
        together_ms = 1 / sum(1 / each for each in shared.values())
        found[f"{DEFAULT}, {len(shared)} at once"] = {"ms": together_ms}
    for figures in found.values():
        figures["runs_per_hour"] = 3_600_000 / figures["ms"] / options.run_steps
    return found, len(running) == len(entries | copies)


def show(name: str, found: dict[str, Figures]) -> None:
    columns = ("ms", "speed-up", "runs_per_hour", "busy_ms", "kernels", "launches", "graphs", "gb")
    print(f"\n{name:32}", *(f"{each:>9}" for each in columns))
    for label, figures in found.items():
        row = figures | ({"speed-up": found[PEER]["ms"] / figures["ms"]} if PEER in found else {})
        cells = (f"{row[each]:{max(9, len(each))}.2f}" for each in columns if each in row)
        print(f"{label:32}", *cells, *row.get("warnings", ()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workloads_argument(parser)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.7, help="the least that a turn lasts")
    parser.add_argument("--share", type=int, default=3, help="how many of our runs share the card")
    parser.add_argument("--run-steps", type=int, default=102_400, help="for the runs per hour")
    parser.add_argument("--compile", action="store_true", help="also ours with torch.compile")
    parser.add_argument("--patience", type=float, default=120, help="seconds, for any one answer")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--json", type=Path, help="a file for all figures")
    options = parser.parse_args()
    prepare_to_fork()
    results, complete = {}, True
    for name in options.workloads or WORKLOADS:
        results[name], held_out = measure(name, options)
        complete &= held_out
        show(name, results[name])
        if options.json:
            options.json.write_text(json.dumps(results, indent=2))
    sys.exit(not complete)


if __name__ == "__main__":
    main()
