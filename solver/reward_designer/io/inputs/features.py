"""Parsing of a request's `features`, and of weights by feature."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from reward_designer.arrays import Floats, Matrix
from reward_designer.budget import Limits
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.domains import KEY_COLUMNS, count_domain_rows, find_domain_rows
from reward_designer.mdp.features import Features
from reward_designer.mdp.labels import Labels
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import FeatureSpec


def read_features(features: Any, mdp: Mdp, limits: Limits) -> Features:
    """Return the features of `mdp`, from the JSON of a `FeatureSpec` or a function of (state, action, next_state)."""
    if callable(features):
        return _tabulate_function(features, mdp)
    spec = FeatureSpec.read(features, "features")
    row_count = count_domain_rows(mdp, spec.on)
    if spec.names is None:
        if spec.matrix is not None or spec.entries is not None:
            raise build_input_error("features.names", "this key is required with matrix or entries")
        limits.check_size("features", row_count)
        return Features.from_indicators(mdp, spec.on)

    limits.check_size("features", len(values.read_list(spec.names, "features.names")))
    names = values.read_distinct_labels(spec.names, "features.names")
    if not names:
        raise build_input_error("features.names", "name at least one feature")
    if (spec.matrix is None) == (spec.entries is None):
        raise build_input_error("features", "with names, give either matrix or entries")
    if spec.entries is not None:
        matrix = _read_entries(spec, mdp, names, row_count)
    elif len(KEY_COLUMNS[spec.on]) > 1:
        raise build_input_error("features.matrix", f"a matrix has a row per state; for {spec.on} features use entries")
    else:
        matrix = _read_matrix(spec.matrix, (row_count, len(names)))
    return Features(mdp, spec.on, list(map(str, names)), matrix)


def _tabulate_function(function: Callable[[Any, Any, Any], Any], mdp: Mdp) -> Features:
    """Call `function` on every transition. The features are in order of first appearance."""
    states = mdp.states.originals
    actions = mdp.actions.originals
    # The feature matrix in CSR form, with names instead of column indices.
    entry_names: list[Any] = []
    entry_values: list[Any] = []
    indptr = [0]

    def locate_call(transition: int) -> str:
        columns = mdp.get_transition_labels(np.array([transition]))
        arguments = ", ".join(quote_value(column[0]) for column in columns)
        return f"features({arguments})"

    def locate_entry(index: int) -> str:
        transition = bisect_right(indptr, index) - 1
        return values.format_key_path(locate_call(transition), [entry_names[index]])

    transitions = zip(
        mdp.source_state.tolist(), mdp.pair_action[mdp.pair].tolist(), mdp.next_state.tolist(), strict=True
    )
    for state, action, next_state in transitions:
        result = function(states[state], actions[action], states[next_state])
        if not isinstance(result, Mapping):
            raise build_input_error(
                locate_call(len(indptr) - 1), f"expected a dict of numbers by name, not {quote_value(result)}"
            )
        entry_names += result
        entry_values += result.values()
        indptr.append(len(entry_names))
    if not entry_names:
        raise build_input_error("features", "the function names no feature on any transition")

    names, column_indices = values.read_labels(entry_names, locate_entry)
    numbers = values.read_numbers(entry_values, locate_entry, allow_booleans=True)
    matrix = sparse.csr_array((numbers, column_indices, indptr))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Features(mdp, "transition", list(map(str, Labels.from_originals(names))), matrix)


def _read_matrix(rows: Any, shape: tuple[int, int]) -> Matrix:
    """Return `features.matrix`, dense or sparse, as a sparse matrix of `shape` (states, features)."""
    where = "features.matrix"
    if not sparse.issparse(rows):
        rows = values.read_matrix(rows, where, shape[1])
    matrix = sparse.csr_array(rows)
    if matrix.shape != shape:
        raise build_input_error(where, f"expected a row per state and a column per name, {shape}, not {matrix.shape}")
    values.read_numbers(matrix.data, lambda _: where)
    return matrix.astype(float)


def _read_entries(spec: FeatureSpec, mdp: Mdp, names: Labels, row_count: int) -> Matrix:
    """Return the rows [*key, name, value] of `features.entries` as a matrix of shape (row_count, len(names))."""
    where = "features.entries"
    locator = values.build_item_locator(where)
    headings = (*KEY_COLUMNS[spec.on], "name", "value")
    entries = values.read_list(spec.entries, where)
    *keys, name_column, value_column = values.read_columns(
        entries, locator, (len(headings),), f"[{', '.join(headings)}]"
    )
    row_indices = find_domain_rows(keys, mdp, locator)
    column_indices = values.find_label_indices(name_column, names, "feature", locator)
    numbers = values.read_numbers(value_column, locator)
    is_used = row_indices >= 0
    coordinates = (row_indices[is_used], column_indices[is_used])
    return sparse.csr_array((numbers[is_used], coordinates), shape=(row_count, len(names)))


def read_weights(weights: Any, features: Features, where: str) -> Floats:
    """Return a weight per feature, from a list or a mapping by feature name. Omitted names get 0."""
    return values.read_numbers_by_label(weights, get_feature_labels(features, weights, where), "feature", where)


def get_feature_labels(features: Features, container: Any, where: str) -> Labels:
    """Return the labels that index `container`, a list or a mapping by feature name."""
    if not isinstance(container, Mapping):
        return Labels(features.names)
    labels, _ = values.read_labels(features.names, values.build_item_locator("features"))
    if len(labels) < len(features.names):
        raise build_input_error(where, 'two features have the same name, because some labels contain "/"; use a list')
    return Labels(labels)
