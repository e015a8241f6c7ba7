"""Time and peak memory of `plan`, `status` and `report` on a study of 20,000 finished runs.

One run is trained, and the others are links to its files.
"""

import json
import os
import tempfile
from pathlib import Path

from commands import measure
from semibench.study.workspace import Workspace
from semibench.workflow.planning import make_plan

STUDY = {
    "protocol": "scratch",
    "dataset": "two_moons",
    "labels": 6,
    "backbone": "mlp",
    "algorithms": "all",
    "seeds": list(range(5)),
    "sweep": {"training.learning_rate": [number / 10_000 for number in range(1, 161)]},
}


def main() -> None:
    print(f"plan papers: {measure('plan', 'papers')}", flush=True)
    Path("many.yaml").write_text(json.dumps(STUDY))
    runs = make_plan("many.yaml").runs
    first = next(key for key, run in runs.items() if run.algorithm_name == "supervised")
    one = ["--set=algorithms=supervised", "--set=sweep={training.learning_rate: [0.0001]}"]
    for step in ("prepare", "split", "train"):
        measure(step, "many.yaml", *one)
    original = Workspace().run(first).path
    for folder in (Workspace().run(key).path for key in runs):
        if not folder.exists():
            folder.mkdir()
            for file in original.glob("[!.]*"):
                (folder / file.name).hardlink_to(file)
    for command in ("status", "report", "report"):
        print(f"{command}, {len(runs):,} runs: {measure(command, 'many.yaml')}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
