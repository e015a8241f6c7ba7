"""Whole training steps on a CPU, of semibench beside semilearn 0.3.2, with data and augmentation.

The two take turns, each in a fresh process, so that a busy moment cannot favour either.
"""

import argparse
import dataclasses
import json
import resource
import statistics
import sys
import time
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from contestant import Contestant, Steps, stop, take, timed
from workloads import WORKLOADS, Workload, add_workloads_argument

WARM_UP_STEPS = 3
MATRIX_SIDE = 1536


def peak_gb() -> Steps[float]:
    yield from take(0)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def counted(steps: int) -> Steps[float]:
    """The operations of a step's matrix products."""
    with FlopCounterMode(display=False) as counter:
        yield from take(steps)
    return counter.get_total_flops() / steps


def matrix_limit(precision: str) -> float:
    """Operations a second in a large product, by the faster of the two libraries that do one."""
    side, times = MATRIX_SIDE, []
    matrix = torch.randn(side, side, dtype=getattr(torch, precision))
    planes, kernel = matrix[None, None].permute(0, 3, 1, 2), matrix[:, :, None, None]
    for product in 10 * [lambda: matrix @ matrix, lambda: torch.conv2d(planes, kernel)]:
        began = time.perf_counter()
        product()[0, 0].sum().item()
        times.append(time.perf_counter() - began)
    return 2 * side**3 / min(times)


def measure(
    side: str, workload: Workload, precision: str, options: argparse.Namespace, counts: bool = False
) -> dict[str, Any]:
    with Contestant(side, workload, "cpu", precision, options.threads) as contestant:
        contestant.ask(take, WARM_UP_STEPS)
        found = {"ms": contestant.ask(timed, options.steps), "gb": contestant.ask(peak_gb)}
        if counts:
            found["flops"] = contestant.ask(counted, options.steps)
        found |= contestant.ask(stop)
    return found | ({"limit": matrix_limit(found["precision"])} if counts else {})


def compare(name: str, algorithm: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    workload = dataclasses.replace(WORKLOADS[name], algorithm=algorithm, compile=options.compile)
    if algorithm.endswith("mixmatch"):
        workload = dataclasses.replace(workload, unlabelled_batch=workload.labelled_batch)
    theirs = []
    # Rows are skipped only without batch norm, and the peer skips none.
    skips = algorithm == "fixmatch" and not name.startswith("wrn")
    own = {(options.precision[0], each): [] for each in (options.masked if skips else [0.0])}
    own |= {(each, 0.0): [] for each in options.precision[1:]}
    for number in range(options.rounds):
        theirs.append(measure("peer", workload, "float32", options))
        for (precision, masked), rounds in own.items():
            varied = dataclasses.replace(workload, masked=masked)
            rounds.append(measure("ours", varied, precision, options, counts=number == 0))

    results = []
    for (_, masked), rounds in own.items():
        speedups = [peer["ms"] / each["ms"] for peer, each in zip(theirs, rounds, strict=True)]
        first, took = rounds[0], statistics.median(each["ms"] for each in rounds)
        results.append(
            {
                "workload": name,
                "algorithm": algorithm,
                "threads": options.threads,
                "precision": first["precision"],
                "masked": masked,
                "speedup": statistics.median(speedups),
                "speedup_range": [min(speedups), max(speedups)],
                "peer_ms": statistics.median(each["ms"] for each in theirs),
                "ours_ms": took,
                "share_of_matrix_limit": 1000 * first["flops"] / took / first["limit"],
                "peer_gb": theirs[0]["gb"],
                "ours_gb": first["gb"],
            }
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_workloads_argument(parser)
    parser.add_argument("--algorithms", nargs="+", default=["fixmatch"])
    parser.add_argument("--precision", nargs="+", default=["auto"], help="ours: also float32")
    parser.add_argument("--masked", nargs="+", type=float, default=[0.0, 0.2])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--steps", type=int, default=5, help="timed in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="ours, with torch.compile")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    line = (
        "{workload}, {algorithm}, {masked:.0%} masked: semilearn {peer_ms:.0f} ms and "
        "{peer_gb:.1f} GB, semibench {ours_ms:.0f} ms and {ours_gb:.1f} GB in {precision}, at "
        "{share_of_matrix_limit:.0%} of the limit: {speedup:.2f}x ({speedup_range[0]:.2f} to "
        "{speedup_range[1]:.2f})"
    )
    results = []
    for name in options.workloads or [w for w in WORKLOADS if not w.endswith("classic")]:
        for algorithm in options.algorithms:
            for result in compare(name, algorithm, options):
                results.append(result)
                print(
                    line.format(**result),
                    file=sys.stderr if options.json else sys.stdout,
                    flush=True,
                )
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
