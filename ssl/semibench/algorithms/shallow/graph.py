"""The graph of nearest neighbours, and label spreading over it."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from semibench.data.store import Floats

NEIGHBOURS = 8
# Neighbours are looked for among this many examples, so that time grows only linearly beyond.
MOST_ANCHORS = 20_000
# α: the share of a node's scores that comes from its neighbours. They travel ~1 / (1 − α) edges.
NEIGHBOURS_SHARE = 0.75
ROUNDS = 20


def neighbour_graph(features: Floats) -> sparse.csr_array:
    """Symmetric, with the cubed cosine as each edge's weight."""
    count, width = features.shape
    anchors = np.sort(np.random.default_rng(0).permutation(count)[:MOST_ANCHORS])
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(anchors)), algorithm="brute")
    distances, found = search.fit(features[anchors]).kneighbors(features)
    rows, columns = np.repeat(np.arange(count), found.shape[1]), anchors[found].ravel()
    cosines = (1 - distances.ravel() ** 2 / (2 * width)).clip(0) * (rows != columns)
    edges = sparse.csr_array((cosines**3, (rows, columns)), (count, count), np.float32)
    return edges + edges.T


def spread(graph: sparse.csr_array, beliefs: Floats) -> Floats:
    """The fixed point of F = α S F + (1 − α) beliefs, with S = D^−½ A D^−½ (Zhou et al., 2004)."""
    scale = (graph.sum(1)[:, None] + 1e-9) ** -0.5
    result = beliefs
    for _ in range(ROUNDS):
        from_neighbours = scale * (graph @ (scale * result))
        result = NEIGHBOURS_SHARE * from_neighbours + (1 - NEIGHBOURS_SHARE) * beliefs
    return result
