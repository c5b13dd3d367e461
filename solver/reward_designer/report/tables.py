"""Tables of formatted cells, for summaries and reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from reward_designer.mdp.labels import State
from reward_designer.report.formatting import format_value

MAX_ROW_COUNT = 20_000

type TableKind = Literal["weights", "states", "other"]


@dataclass(frozen=True)
class Table:
    """A titled table of formatted cells."""

    title: str
    headings: Sequence[str]
    rows: list[list[str]]
    total: int  # the row count before truncation
    states: Sequence[State] = ()  # the state of each row, if the rows refer to states
    kind: TableKind = "other"  # "states" is the table with a row for every state
    has_positions: bool = False  # whether the second column has each state's position in the plots


def build_tables(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Iterable[object]],
    total: int = 0,
    states: Sequence[State] = (),
    kind: TableKind = "other",
) -> list[Table]:
    """Return a list with one table of the first `MAX_ROW_COUNT` of `rows`, or an empty list if there are no rows."""
    formatted_rows = [list(map(format_value, row)) for row in islice(rows, MAX_ROW_COUNT)]
    if not formatted_rows:
        return []
    return [Table(title, headings, formatted_rows, max(total, len(formatted_rows)), states[:MAX_ROW_COUNT], kind)]


def build_transition_tables(
    title: str, value_heading: str, rows: Sequence[Sequence[object]], total: int = 0
) -> list[Table]:
    """Call `build_tables` for rows [state, action, next_state, value], with the model's index as an optional fifth."""
    if not rows:
        return []
    headings = ["state", "action", "next state", value_heading, "model"][: len(rows[0])]
    return build_tables(title, headings, rows, max(total, len(rows)))
