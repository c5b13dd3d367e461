"""Parsing of a request's `mdp`, in any of its forms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reward_designer.budget import Limits
from reward_designer.errors import build_input_error
from reward_designer.io.inputs.arrays import read_dense_table
from reward_designer.io.inputs.columns import read_record_table
from reward_designer.io.inputs.invisible import validate_table_labels
from reward_designer.io.inputs.nested import read_nested_table
from reward_designer.io.inputs.reward_table import RewardTable
from reward_designer.io.inputs.transitions import TransitionTable, build_mdp
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import MdpSpec


def read_mdp(mdp: Any, limits: Limits) -> Mdp:
    """Validate the JSON of an `MdpSpec` and return its model. An `Mdp` is returned unchanged."""
    if isinstance(mdp, Mdp):
        return mdp
    spec = MdpSpec.read(mdp, "mdp")
    table = _read_table(spec, limits)
    if table.has_counts:
        validate_table_labels(table)
    if spec.rewards is not None:
        if table.reward_table:
            raise build_input_error("mdp.rewards", "give either mdp.rewards or mdp.dense.rewards, not both")
        table = replace(table, reward_table=RewardTable.read(spec.rewards, "mdp.rewards"))
    return build_mdp(table, spec, limits)


def _read_table(spec: MdpSpec, limits: Limits) -> TransitionTable:
    """Return the transitions of `spec`, which must have them in exactly one form."""
    forms = (spec.transitions, spec.counts, spec.gymnasium, spec.dense)
    if sum(form is not None for form in forms) != 1:
        raise build_input_error("mdp", "give exactly one of transitions, counts, gymnasium and dense")
    if spec.dense:
        return read_dense_table(spec.dense.probabilities, spec.dense.rewards, spec.dense.layout, "mdp.dense")
    if spec.gymnasium is not None:
        return read_nested_table(spec.gymnasium, "mdp.gymnasium")
    if spec.counts is not None:
        return TransitionTable.from_counts(spec.counts, limits)
    if isinstance(spec.transitions, Mapping):
        table = read_nested_table(spec.transitions, "mdp.transitions")
        return replace(table, states=list(spec.transitions))
    if isinstance(spec.transitions, list) and spec.transitions and isinstance(spec.transitions[0], dict):
        return read_record_table(spec.transitions, "mdp.transitions")
    return TransitionTable.from_rows(spec.transitions, limits)
