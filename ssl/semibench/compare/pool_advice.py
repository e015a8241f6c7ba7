"""Which unlabelled examples look like none of the classes, and which are worth labelling."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from semibench.compare.fitting import TrainingSet
from semibench.data.store import Floats, Rows

MOST_LISTED = 20
# The chance of a warning about a pool that is like the labelled examples.
FALSE_ALARMS = 0.01
# With many examples, any small difference between the two is significant.
SMALLEST_SHARE = 0.1


class Outliers(NamedTuple):
    # The estimated share of the pool that is of other kinds, or 0 if there is no sign of any.
    share: float
    # Those further from every labelled example than any labelled one is, the furthest first.
    rows: Rows


def find_outliers(examples: TrainingSet, copies: Rows) -> Outliers:
    """By the distance to the nearest labelled example, compared with that among the labelled."""
    count, features = len(examples.labels), examples.features
    distinct = np.unique(copies[:count], return_index=True)[1]
    search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(features[distinct])
    own, pool = search.kneighbors()[0].ravel(), search.kneighbors(features[count:])[0].ravel()
    # If outliers are all beyond the median, twice the rest is the share that belongs (Storey).
    share = float(1 - 2 * np.mean(pool <= np.median(own)))
    further = stats.mannwhitneyu(pool, own, alternative="greater").pvalue < FALSE_ALARMS
    furthest = np.argsort(-pool, kind="stable")[:MOST_LISTED]
    is_notable = further and share >= SMALLEST_SHARE
    return Outliers(share * is_notable, count + furthest[pool[furthest] > own.max()])


def worth_labelling(features: Floats, probabilities: Floats, count: int = MOST_LISTED) -> Rows:
    """A typical example of each uncertainty-weighted cluster (Prabhu et al., 2021)."""
    second, first = np.partition(probabilities, -2, 1)[:, -2:].T
    uncertainty = 1 - (first - second) + 1e-6
    clusters = KMeans(min(count, len(features)), n_init=1, max_iter=30, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # that some clusters are empty
        distances = clusters.fit_transform(features, sample_weight=uncertainty)
    order = np.argsort(-np.bincount(clusters.labels_, uncertainty), kind="stable")
    members = (np.flatnonzero(clusters.labels_ == cluster) for cluster in order)
    # From the less certain half, or a cluster's certain centre would stand for its edge.
    chosen = []
    for cluster, rows in zip(order, members, strict=True):
        if len(rows):
            unsure = rows[uncertainty[rows] >= np.median(uncertainty[rows])]
            chosen.append(unsure[distances[unsure, cluster].argmin()])
    return np.array(chosen)
