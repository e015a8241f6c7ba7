"""Time and peak memory of the workflow's steps, on few examples and on many.

Each is a whole command on one core, start-up included. Evaluation is `train` for one step, with all
but 40 examples for testing. DATA is the folder that `own_data.py` takes.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from semibench.compare.backbone_choice import BACKBONES

TRAINING_EXAMPLES = 40
SIZES = {"image": (50, 500), "text": (100, 7000), "audio": (50, 1000), "translation": (50, 1000)}
TRANSLATOR = {"repository": "google-t5/t5-small", "prefix": "translate English to German: "}


def measure(*words: str) -> str:
    began = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "semibench", *words], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words[0]} failed")
    elapsed, busy = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    return f"{elapsed:.1f} s ({busy:.1f} s of CPU), {usage.ru_maxrss / 1e6:.2f} GB"


def examples(data: Path, modality: str) -> pd.Series:
    if modality == "text":
        news = pd.read_csv(data / "ag_news_csv/test.csv", header=None)
        return news[1] + " " + news[2]
    pattern = "EuroSAT_RGB/*/*.jpg" if modality == "image" else "fsdd/recordings/*"
    return pd.Series(sorted(data.glob(pattern)))


def time_commands(data: Path, kind: str, count: int) -> None:
    modality = "text" if kind == "translation" else kind
    table = pd.DataFrame({"input": examples(data, modality).sample(count, random_state=0).array})
    # The cost does not depend on the labels.
    table["label"] = table.index % 2
    study = {
        "protocol": "finetune",
        "dataset": {"name": "timed", "modality": modality, "reader": "table", "path": "timed.csv"},
        "labels": 2,
        "split": {"validation": 0},
        "backbone": BACKBONES[modality],
        "audio": {"seconds": 0.8},
        "algorithms": "supervised",
        "seeds": 0,
        "training": {"steps": 1, "evaluations": 1, "labelled_batch": 2, "unlabelled_batch": 14},
        "execution": {"threads": 1, "keep_weights": False},
    }
    study["dataset"]["table"] = {"input": "input", "label": "label", "split": "split"}
    if kind == "translation":
        study |= {"algorithms": "fixmatch", "back_translation": {"routes": [[TRANSLATOR]]}}
        table["split"] = ["test"] * 2 + ["train"] * (count - 2)
        commands = [["translate"]]
    else:
        table["split"] = ["train"] * TRAINING_EXAMPLES + ["test"] * (count - TRAINING_EXAMPLES)
        frozen = ["--set=training.depth=frozen", "--set=training.cached_views=0"]
        commands = [["embed", *frozen], ["train"]]
    table.to_csv("timed.csv", index=False)
    Path("timed.yaml").write_text(json.dumps(study))
    measure("fetch", "timed.yaml")
    for name, *options in [["prepare"], ["split"], *commands]:
        print(f"{name}, {count:,} of {kind}: {measure(name, 'timed.yaml', *options)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--kinds", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    data = options.data.resolve()
    for kind in options.kinds:
        for count in SIZES[kind]:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                time_commands(data, kind, count)


if __name__ == "__main__":
    main()
