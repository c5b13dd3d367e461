"""Loading of MATLAB variables as NumPy arrays, and conversion of MATLAB's conventions for axes and indices."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from reward_designer.budget import Limits
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files.matlab_format import validate_and_decompress
from reward_designer.io.inputs.arrays import END_INDEX


def load_variables(content: bytes, limits: Limits) -> dict[str, Any]:
    """Return the variables by name, or the fields of the only struct. Numeric arrays keep all their axes."""
    from scipy.io import loadmat

    mat_file = loadmat(io.BytesIO(validate_and_decompress(content, limits)), mat_dtype=True, spmatrix=False)
    variables = {key: value for key, value in mat_file.items() if not key.startswith("__")}
    if len(variables) == 1:
        (variable,) = variables.values()
        if type(variable) is np.ndarray and variable.dtype.names and variable.size == 1:
            variables = dict(zip(variable.dtype.names, variable.item(), strict=True))
    return {key: _convert_value(value) for key, value in variables.items()}


def _convert_value(value: Any) -> Any:
    """Validate sparse matrices, remove the padding of text, and unwrap the text and the scalars in cell arrays."""
    if sparse.issparse(value):
        value.check_format()  # SciPy follows the indices without bounds checks
        if (np.diff(value.indptr) < 0).any():  # check_format omits this for a matrix without entries
            raise ValueError("a sparse matrix is damaged")
    elif value is None:  # SciPy's value for a struct without fields
        return np.empty((0, 0))
    elif value.dtype.kind == "U":
        return np.strings.rstrip(value, " ")
    elif value.dtype == object:
        cells = np.empty(value.size, object)
        for index, cell in enumerate(map(_convert_value, value.ravel(order="F"))):
            is_scalar = isinstance(cell, np.ndarray) and cell.size == 1 and cell.dtype.kind in "Ubiuf"
            cells[index] = cell.item() if is_scalar else cell
        return cells.reshape(value.shape, order="F")
    return value


def flatten_vector(value: Any) -> Any:
    """Convert a 1×n or n×1 matrix to a 1-D array, which MATLAB lacks. Other values are unchanged."""
    if getattr(value, "ndim", 0) != 2 or min(value.shape) > 1:
        return value
    return (value.toarray() if sparse.issparse(value) else value).ravel()


def convert_cell_array(value: Any, name: str) -> Any:
    """Convert a cell array with a cell per action. Other values are unchanged.

    Cells of matrices become a list of sparse matrices, and cells of vectors become the columns of one matrix.
    """
    if not isinstance(value, np.ndarray) or value.dtype != object or not value.size:
        return value
    if all(np.isscalar(cell) for cell in value.flat):
        return value
    cells = [np.array([[cell]]) if np.isscalar(cell) else cell for cell in value.flat]
    is_numeric = all(cell.ndim == 2 and cell.dtype.kind in "biuf" for cell in cells)
    if not is_numeric or value.size != max(value.shape) or len({cell.shape for cell in cells}) > 1:
        raise build_input_error(
            name, "a cell array must be a row or a column of numeric matrices of one shape, one per action"
        )
    if min(cells[0].shape) == 1:
        return np.column_stack(list(map(flatten_vector, cells)))
    return list(map(sparse.csr_array, cells))


def restore_reward_axes(rewards: Any, state_count: int, has_one_action: bool) -> Any:
    """Undo MATLAB's changes to the shape of `rewards`: a vector has two axes, and a last axis of length 1 is lost."""
    shape = getattr(rewards, "shape", None)
    if shape in ((state_count, 1), (1, state_count)):
        return flatten_vector(rewards)
    if has_one_action and shape == (state_count, state_count):
        return [sparse.csr_array(rewards)]
    return rewards


def find_index_base(
    state_indices: Mapping[str, np.ndarray], state_count: int | None, declared_base: Any, name: str
) -> int:
    """Return the index of the first state, 0 or 1. It must be unambiguous, and the same in all arrays of a file.

    Args:
        state_indices: The arrays that hold state indices, by name.
        state_count: The number of states, or None if the file does not determine it.
        declared_base: The file's `index_base`, or None.
        name: The file's name in error messages.
    """
    evidence: dict[int, str] = {}  # by index base: the first array that implies it
    if declared_base is not None:
        base = np.squeeze(declared_base).tolist()
        if not isinstance(base, int | float) or base not in (0, 1):
            raise build_input_error(name, f"index_base must be 0 or 1, not {quote_value(base)}")
        evidence[int(base)] = "index_base"
    for key, indices in state_indices.items():
        # One-based successors may mark termination with 0, unless they mark it with -1.
        if 0 in indices and (key != "successors" or END_INDEX in indices):
            evidence.setdefault(0, key)
        if state_count is not None and state_count in indices:
            evidence.setdefault(1, key)
    if len(evidence) == 2:
        raise build_input_error(
            name, f"the states count from 0 in {evidence[0]}, but from 1 in {evidence[1]}; use one base"
        )
    if state_indices and not evidence:
        remedy = "add the variable index_base, with the value 1 or 0"
        raise build_input_error(name, f"{next(iter(state_indices))} could count the states from 1 or from 0; {remedy}")
    return next(iter(evidence), 0)


def shift_indices(indices: np.ndarray, key: str, index_base: int) -> np.ndarray:
    """Convert `indices`, the array named `key` in a file with `index_base`, to zero-based indices."""
    if key == "a_indices" and 0 in indices:  # already zero-based, as when an action is a quantity
        return indices
    shifted = indices.astype(float) - index_base
    return np.where(indices == END_INDEX, END_INDEX, shifted) if key == "successors" else shifted
