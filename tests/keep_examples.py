"""Write an example of everything that users store, for all later versions to open."""

import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from conftest import write_models, write_texts
from helpers import prepared
from semibench.analysis.report import write_report
from semibench.cli import app
from semibench.common.errors import Stopped
from semibench.compare.candidates import Candidate
from semibench.study.workspace import Workspace
from semibench.training.run import train

KEPT = Path(__file__).with_name("kept")
PLUGIN = """\
from semibench.algorithms.flexmatch import FlexMatch


class Mine(FlexMatch):
    class Settings(FlexMatch.Settings):
        own: float = 1.0

    name = "mine"
"""
STUDY = """\
plugins: mine.py
protocol: finetune
dataset: {name: texts, modality: text, reader: table, path: texts.csv, table: {input: text}}
labels: 6
backbone: {name: bert, family: transformers, weights: {path: bert}}
algorithms: [label_spreading, mine]
seeds: 0
training: {steps: 60, evaluations: 2, learning_rate: 0.003, precision: float32}
execution: {device: cpu}
"""


def keep_study(folder):
    """One run is finished, and one has stopped halfway. Its final results are kept too."""
    with tempfile.TemporaryDirectory() as models:
        write_models(Path(models))
        shutil.copytree(Path(models, "bert"), folder / "bert")
    write_texts(folder / "texts.csv")
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "study.yaml").write_text(STUDY)
    workspace, finished = Workspace(folder), Workspace(folder / "finished")
    plan = prepared(str(folder / "study.yaml"), workspace)
    first, second = plan.runs
    train(plan, first, workspace)
    calls = itertools.count()
    with contextlib.suppress(Stopped):
        train(plan, second, workspace, should_stop=lambda: next(calls) >= 40)
    workspace.run(second).heartbeat_file.unlink()
    shutil.copytree(folder, finished.root)
    train(plan, second, finished)
    shutil.copy(write_report(plan, finished).with_name("runs.csv"), folder)
    shutil.copy(finished.run(second).probabilities_file, folder)
    shutil.rmtree(finished.root)


def keep_model(folder):
    """A backbone with adapters, which has every kind of file. It is made to win."""
    rows = [line.split(",") for line in (folder / "texts.csv").read_text().splitlines()[1:]]
    lines = (f"{text},{label * (at % 16 < 4)}\n" for at, (text, label, *_) in enumerate(rows))
    (folder / "points.csv").write_text("text,label\n" + "".join(lines))
    tuned = Candidate("fixmatch", "lora")

    def best(_, rivals, default):
        return tuned if tuned in rivals else default

    with (
        contextlib.chdir(folder),
        mock.patch("semibench.compare.verdict.Trial.best", best),
        mock.patch("semibench.compare.verdict.Gain.margin", return_value=100),
        mock.patch("semibench.training.hardware.has_fast_bfloat16", return_value=False),
    ):
        options = ["--backbone=bert", "--depth=lora", "--algorithm=fixmatch", "--steps=30"]
        app(["compare", "points.csv", "-o", "out", *options], standalone_mode=False)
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
