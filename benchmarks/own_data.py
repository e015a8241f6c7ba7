"""How often the verdict of `semibench compare` is right, and how good its recommended model is.

Each trial draws labels and a pool, and judges by cross-validation alone. The truth is the error on
test examples, weighted by the labelled set's class shares.
"""

import argparse
import itertools
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from own_tasks import POOLS, Lookup, draw, load
from semibench.common.files import write_json
from semibench.compare.comparison import compare
from semibench.compare.selection import Options
from semibench.compare.verdict import judge
from semibench.training.hardware import keep_freed_memory

REAL = ("cifar10", "fsdd", "eurosat", "imdb", "ag_news")
PEERS = {
    "LabelSpreading": lambda: LabelSpreading("knn"),
    "LabelSpreading, alpha 0.9": lambda: LabelSpreading("knn", n_neighbors=10, alpha=0.9),
    "SelfTrainingClassifier": lambda: SelfTrainingClassifier(LogisticRegression()),
}
# Dataset, labels, pool and seed.
TRIALS = [
    *itertools.product(REAL, [40], ["balanced"], range(2, 5)),
    *itertools.product(REAL, [40, 200, 400], POOLS, range(2)),
    *itertools.product(["fsdd_speakers"], [200, 400], POOLS, [0]),
    *itertools.product(["clusters"], [200], ["balanced"], range(20)),
    *itertools.product(["clusters"], [100, 400], ["balanced"], range(5)),
]
LARGE_GAINS = [-np.inf, 2, 7.5, 12.5, np.inf]


def run_trial(name: str, budget: int, pool: str, seed: int, root: Path, cache: Path) -> Any:
    keep_freed_memory()
    dataset = load(name, root, cache)
    data = draw(dataset, budget, pool, seed)
    comparison = compare(data, None, Lookup.of(dataset), Options("frozen", seed=seed))
    test, verdict = comparison.test, judge(comparison.validation)
    weights = (np.array(list(data.counts.values())) / np.bincount(test.labels))[test.labels]

    def error(wrong: Any) -> float:
        return 100 * float(np.average(wrong, weights=weights))

    errors = {each: error(test.wrong(each)[0]) for each in test.logits}
    labels = data.labels(list(data.counts))
    is_test = data.for_testing
    features = dataset.features[data.sources, 0] - comparison.model.centre
    features *= np.sqrt(features.shape[1]) / np.linalg.norm(features, axis=1, keepdims=True)
    peers = {}
    for peer, build in PEERS.items():
        with warnings.catch_warnings(action="ignore"):
            predicted = build().fit(features[~is_test], labels[~is_test]).predict(features[is_test])
        test_shares = np.bincount(labels[is_test])[labels[is_test]]
        shares = np.array(list(data.counts.values()))[labels[is_test]] / test_shares
        peers[peer] = 100 * float(np.average(predicted != labels[is_test], weights=shares))
    return {
        **{"dataset": name, "labels": budget, "pool": pool, "seed": seed},
        **{"verdict": verdict.verdict, "gain": verdict.gain, "margin": verdict.margin},
        "true gain": errors[verdict.baseline] - errors[verdict.contender],
        "choice": str(verdict.recommended),
        "recommended": errors[verdict.recommended],
        "best": min(errors.values()),
        "strangers": bool(comparison.outliers.share),
        **{str(each): value for each, value in errors.items()},
        **peers,
    }


def cached_trial(trial: Any, root: Path, cache: Path) -> Any:
    file = cache / f"{'-'.join(map(str, trial))}.json"
    if not file.exists():
        write_json(file, run_trial(*trial, root, cache))
    return json.loads(file.read_text())


def summarise(trials: pd.DataFrame) -> None:
    def show(title: str, table: Any) -> None:
        print(f"\n{title}\n{table.round(1).to_string()}")

    real = trials[trials.dataset != "clusters"]
    few = real[(real.labels == 40) & (real.pool == "balanced")].groupby("dataset")
    shown = ["linear_probe", "supervised", "recommended", *PEERS]
    show("Test error with 40 labels", few[shown].mean().assign(sem=few["recommended"].sem()))

    gains = -real.loc[:, "recommended":].drop(columns="strangers").sub(real.linear_probe, axis=0)
    summary = {
        "mean gain": gains.mean(),
        "of the best (%)": 100 * gains.mean() / gains["best"].mean(),
        "within 1 point (%)": 100 * (gains >= -1).mean(),
        "worst": gains.min(),
    }
    show(f"Against the linear probe, in {len(real)} real trials", pd.DataFrame(summary))
    show("Mean gain by pool", gains[["recommended", "best", *PEERS]].groupby(real.pool).mean())

    claims = real[real.verdict != "cannot tell"]
    wrong = (np.sign(claims["true gain"]) != np.sign(claims.gain)).sum()
    covered = ((real["true gain"] - real.gain).abs() <= real.margin).mean()
    print(f"\nVerdicts: {real.verdict.value_counts().to_dict()}; {wrong} are wrong.")
    print(f"{covered:.0%} of the intervals hold the true gain.")
    size = pd.cut(trials["true gain"], LARGE_GAINS)
    found = (trials.verdict == "helps").groupby([trials.labels, size], observed=True)
    show("Found to help, by labels and true gain", found.agg(["sum", "count"]))
    show(
        "Warnings of foreign examples",
        real.groupby(["pool", "labels"]).strangers.agg(["sum", "count"]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the datasets; see docs/performance.md")
    parser.add_argument("cache", type=Path, help="keeps features and finished trials")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    # Two classes leave none to be foreign.
    trials = [each for each in TRIALS if (each[0], each[2]) != ("imdb", "foreign")]
    parallel = Parallel(options.jobs)
    parallel(delayed(load)(name, options.data, options.cache) for name in REAL)
    results = parallel(delayed(cached_trial)(each, options.data, options.cache) for each in trials)
    summarise(pd.DataFrame(results))


if __name__ == "__main__":
    main()
