"""Features of how strongly each candidate is linked to the candidates of other mentions."""

from collections.abc import Sequence

import numpy as np

from .knowledge_base import Entity

COHERENCE_FEATURE_COUNT = 8
PAGERANK_DAMPING = 0.8
PAGERANK_STEPS = 3


def compute_coherence(
    names: Sequence[str], candidates: Sequence[Sequence[Entity]], priors: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Return a (candidates, COHERENCE_FEATURE_COUNT) array for each name.

    Over the names that differ from the candidate's, the features are: the number that have a
    candidate linked to it; the sum of those candidates' priors; the sum of priors for the same
    entity; and its personalized PageRank. Each is given on a log scale, and relative to the name's
    best candidate.

    Args:
        candidates: the entities for each name. Their links are treated as undirected.
        priors: the probability of each of those entities, given its name alone.
    """
    entities = {entity.id: entity for group in candidates for entity in group}
    index_by_id = {entity_id: index for index, entity_id in enumerate(entities)}
    sizes = [len(group) for group in candidates]
    rows = np.array([index_by_id[entity.id] for group in candidates for entity in group], int)
    columns = np.repeat(np.arange(len(names)), sizes)

    support = np.zeros((4, len(entities), len(names)), np.float32)
    has_neighbor, neighbor_prior, prior, pagerank = support
    prior[rows, columns] = np.concatenate(priors) + 1e-6
    entity_ids = set(entities)
    edges = [
        (index_by_id[entity.id], index_by_id[linked_id])
        for entity in entities.values()
        for linked_id in entity.links & entity_ids
    ]
    if edges:
        pairs = np.array(edges)
        undirected_edges = np.unique([pairs @ (len(entities), 1), pairs @ (1, len(entities))])
        targets, sources = np.divmod(undirected_edges, len(entities))
        nodes, run_starts, degrees = np.unique(targets, return_index=True, return_counts=True)
        sources = np.searchsorted(nodes, sources)
        mass = prior[nodes]
        neighbor_prior[nodes] = np.add.reduceat(mass[sources], run_starts)
        has_neighbor[:] = neighbor_prior > 0
        transition = (PAGERANK_DAMPING / degrees).astype(np.float32)[:, None]
        for _ in range(PAGERANK_STEPS):
            mass = np.add.reduceat((mass * transition)[sources], run_starts)
            pagerank[nodes] += mass

    differs = np.array([[name != other for other in names] for name in names], np.float32)
    totals = (support @ differs)[:, rows, columns].T
    maxima = np.full((len(names), 4), 1e-3, np.float32)
    np.maximum.at(maxima, columns, totals)
    features = np.hstack([np.log1p(totals * (1, 4, 4, 10)) / 2, totals / maxima[columns]])
    return np.split(features, np.cumsum(sizes)[:-1])
