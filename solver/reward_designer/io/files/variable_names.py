"""The standard names of a model's variables in an npz, a MATLAB or a JSON file, and their aliases."""

from collections.abc import Mapping
from typing import Any

from reward_designer.errors import build_input_error
from reward_designer.io.inputs.headings import COMMENT_HEADING_PATTERN, HeadingAliases, normalize_heading

SPARSE_MATRIX_KEYS = ("data", "indices", "indptr", "shape", "format", "_is_array")  # as `save_npz` of SciPy writes
LOG_COLUMN_KEYS = ("count", "terminated", "truncated", "done", "episode")
_COMMON_ALIASES = {
    "discount": "gamma beta discountfactor",
    "terminal": "terminals terminalstates",
    "start": "starts startstate startstates initialstate initialstates initialdistribution d0",
    "transitions": "p q t transition probability probabilities transitionprobabilities transitionmatrix",
    "rewards": "r reward",
    "metadata": "name title nstates nactions numstates numactions ns na",  # redundant, so it is ignored
}
ARRAY_MODEL_ALIASES = HeadingAliases(
    _COMMON_ALIASES
    | dict.fromkeys([*SPARSE_MATRIX_KEYS, *LOG_COLUMN_KEYS, "layout", "index_base"], "")
    | {"cost": "costs", "state": "s sindices", "action": "a aindices", "next_state": "nextstates successors"}
)
JSON_MODEL_ALIASES = HeadingAliases(_COMMON_ALIASES)


def standardize_keys(variables: Mapping[str, Any], aliases: HeadingAliases, name: str) -> dict[str, Any]:
    """Return the `variables` of the file `name` under their standard names, without comments and metadata.

    A variable that has no standard name keeps its name.
    """
    standardized: dict[str, Any] = {}
    for variable_name, value in variables.items():
        key = aliases.resolve_heading(variable_name) or variable_name
        if key in standardized:
            raise build_input_error(name, f"two names mean {key}; remove one")
        if key != "metadata" and not COMMENT_HEADING_PATTERN.fullmatch(normalize_heading(variable_name)):
            standardized[key] = value
    return standardized
