"""Array type aliases, and array operations that NumPy lacks."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Matrix = sparse.csr_array


def compute_indptr(groups: Ints, group_count: int) -> Ints:
    """Return the CSR index pointer of the sorted `groups`: group `i` occupies `indptr[i]:indptr[i + 1]`."""
    return np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=group_count))])


def compute_compressed_indices(mask: Mask) -> Ints:
    """Return each element's index in `array[mask]`. The result is meaningful only where `mask` is true."""
    return np.cumsum(mask) - 1


def build_mask(indices: Ints, size: int) -> Mask:
    """Return a mask of length `size` that is true at `indices`."""
    return np.bincount(indices, minlength=size) > 0


def argmax_by_group(values: Floats, groups: Ints, indptr: Ints) -> Ints:
    """Return the index of the first maximum of each group.

    Args:
        values: Shape (n,).
        groups: The group of each value, ascending; shape (n,). No group may be empty.
        indptr: The index pointer of `groups`; shape (group_count + 1,).
    """
    maxima = np.maximum.reduceat(values, indptr[:-1])
    indices = np.where(values == maxima[groups], np.arange(len(values)), len(values))
    return np.minimum.reduceat(indices, indptr[:-1])


def find_sorted(sorted_keys: Ints, queries: Ints) -> Ints:
    """Return the index of each query in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(queries), -1)
    indices = np.minimum(np.searchsorted(sorted_keys, queries), len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == queries, indices, -1)


def argsort_smallest(values: Floats, count: int) -> Ints:
    """Return the indices of the `count` smallest values, in ascending order of value."""
    indices = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return indices[np.argsort(values[indices], kind="stable")]
