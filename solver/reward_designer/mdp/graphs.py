"""Algorithms on directed graphs. Edge `i` runs from the vertex `tails[i]` to the vertex `heads[i]`."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from reward_designer.arrays import Floats, Ints, Mask, Matrix, compute_indptr


def build_adjacency(tails: Ints, heads: Ints, vertex_count: int) -> Matrix:
    """Return the adjacency matrix. Parallel edges are stored as separate entries."""
    order = np.argsort(tails, kind="stable")
    indptr = compute_indptr(tails, vertex_count)
    return sparse.csr_array((np.ones(len(tails)), heads[order], indptr), shape=(vertex_count, vertex_count))


def compute_distances(tails: Ints, heads: Ints, sources: Mask) -> Floats:
    """Return each vertex's distance in edges from the nearest of `sources`, or inf if it is unreachable."""
    if not sources.any():
        return np.full(len(sources), np.inf)
    graph = build_adjacency(tails, heads, len(sources))
    return csgraph.dijkstra(graph, indices=np.flatnonzero(sources), unweighted=True, min_only=True)


def find_reachable(tails: Ints, heads: Ints, sources: Mask) -> Mask:
    """Return the mask of `sources` and the vertices reachable from them."""
    return sources if sources.all() else np.isfinite(compute_distances(tails, heads, sources))


def find_shortest_path(graph: Matrix, source: int, target: int) -> list[int] | None:
    """Return the vertices of a shortest path from `source` to `target` inclusive, or None if there is no path."""
    _, predecessors = csgraph.breadth_first_order(graph, source)
    path = [target]
    while path[-1] != source:
        if predecessors[path[-1]] < 0:
            return None
        path.append(int(predecessors[path[-1]]))
    return path[::-1]


def compute_separator_ratio(graph: Matrix) -> float:
    """Estimate the size of the graph's vertex separators, relative to the square root of its vertex count.

    The estimate is the largest breadth-first level of the largest component. A planar grid has a ratio of 1 or 2. A
    much higher ratio means that there are no small separators, so that sparse LU factors fill in.
    """
    vertex_count = graph.shape[0]
    # A few hubs would enlarge every level, but each adds only one row and one column to the factors.
    degrees = np.diff(graph.indptr) + np.bincount(graph.indices, minlength=vertex_count)
    is_hub = degrees > 5 * np.sqrt(vertex_count)
    if 0 < is_hub.sum() < np.sqrt(vertex_count):
        graph = graph[~is_hub][:, ~is_hub]
    _, components = csgraph.connected_components(graph, directed=False)
    largest_component = np.argmax(np.bincount(components))
    root = int(np.argmax(components == largest_component))
    depths = csgraph.dijkstra(graph, directed=False, indices=root, unweighted=True)
    level_sizes = np.bincount(depths[np.isfinite(depths)].astype(int))
    return float(level_sizes.max() / np.sqrt(len(depths)))
