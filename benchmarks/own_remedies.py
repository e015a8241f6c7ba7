"""Whether a remedy for imbalance or outliers would improve on what `compare` already has.

Test examples play no part: a third of each dataset's training examples stands in for them.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from own_tasks import POOLS, Dataset, Lookup, draw, load
from semibench.algorithms.registry import Registry
from semibench.compare.candidates import USUAL_ALGORITHMS, Candidate
from semibench.compare.comparison import learner_for
from semibench.compare.selection import Options

REGISTRY = Registry()
REMEDIES = [name for name in REGISTRY.names if REGISTRY.improved_by(name) == "fixmatch"]
CANDIDATES = [
    Candidate(each) for each in ("linear_probe", "ensemble", *USUAL_ALGORITHMS, *REMEDIES)
]


def errors(dataset: Dataset, budget: int, pool: str, seed: int) -> dict[str, float]:
    """In the labelled set's class shares, which is what `compare` judges by."""
    data = draw(dataset, budget, pool, seed)
    learner = learner_for(data, Lookup.of(dataset), Options(seed=seed))
    features = dataset.features[data.sources, 0]
    examples = learner.training_set(CANDIDATES, features)
    tests = examples.standardise(features[data.for_testing])
    known, truth = examples.labels, data.labels(learner.classes)[data.for_testing]
    weights = (np.bincount(known) / np.bincount(truth))[truth]
    return {
        str(each): 100 * np.average(fitted.head.logits(tests).argmax(1) != truth, weights=weights)
        for each, fitted in examples.fit_all(CANDIDATES)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for own_data.py")
    parser.add_argument("cache", type=Path)
    parser.add_argument("datasets", nargs="+")
    options, trials = parser.parse_args(), {}
    options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.datasets:
        whole = load(name, options.data, options.cache)
        features, labels = whole.features[~whole.is_test], whole.labels[~whole.is_test]
        dataset = Dataset(features, labels, np.arange(len(labels)) % 3 == 0)
        for pool, budget, seed in itertools.product(POOLS[1:], [40, 200], range(3)):
            trials[name, pool, budget, seed] = errors(dataset, budget, pool, seed)
    table = pd.DataFrame(trials).T
    print(f"Mean error\n{table.groupby(level=[0, 1]).mean().T.round(1).to_string()}")
    gains = table.rsub(table["ensemble"], axis=0).groupby(level=1).agg(["mean", "sem"]).stack()
    print(f"\nGain over the ensemble\n{gains.T.round(1).to_string()}")


if __name__ == "__main__":
    main()
