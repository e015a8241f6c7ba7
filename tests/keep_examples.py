"""Write an example of everything that users store, for all later versions to open."""

import itertools
import shutil
from contextlib import suppress
from pathlib import Path

from sklearn.datasets import make_moons

from helpers import prepared, python
from semibench.analysis.report import write_report
from semibench.interrupts import Stopped
from semibench.study.workspace import Workspace
from semibench.training.run import train

KEPT = Path(__file__).with_name("kept")
STUDY = """\
protocol: scratch
dataset: two_moons
labels: 6
backbone: {name: mlp, width: 8}
algorithms: [supervised, flexmatch]
seeds: 0
training: {steps: 60, evaluations: 2, learning_rate: 0.03}
execution: {device: cpu}
"""


def keep_study(folder):
    """One run is finished, and one has stopped halfway. `runs.csv` is from finishing both."""
    (folder / "study.yaml").write_text(STUDY)
    workspace, finished = Workspace(folder), Workspace(folder / "finished")
    plan = prepared(str(folder / "study.yaml"), workspace)
    first, second = plan.runs
    train(plan, first, workspace)
    calls = itertools.count()
    with suppress(Stopped):
        train(plan, second, workspace, should_stop=lambda: next(calls) >= 40)
    workspace.run(second).pulse_file.unlink()
    shutil.copytree(folder, finished.root)
    train(plan, second, finished)
    shutil.copy(write_report(plan, finished).with_name("runs.csv"), folder)
    shutil.rmtree(finished.root)


def keep_model(folder):
    points, labels = make_moons(40, noise=0.1, random_state=0)
    rows = (f"{x:.3f},{y:.3f},{'ab'[labels[at]] * (at < 12)}\n" for at, (x, y) in enumerate(points))
    (folder / "points.csv").write_text("x,y,label\n" + "".join(rows))
    python("semibench", "compare", "points.csv", "-o", "out", "--steps=5", cwd=folder)
    for name in ("model", "predictions.csv"):
        shutil.move(folder / "out" / name, folder)
    shutil.rmtree(folder / "out")


if __name__ == "__main__":
    folder = KEPT / str(1 + len(list(KEPT.glob("*"))))
    folder.mkdir(parents=True)
    keep_study(folder)
    keep_model(folder)
    for lock in folder.rglob(".*.lock"):
        lock.unlink()
