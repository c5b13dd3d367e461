"""Base classes and field types of all replies."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, InstanceOf, SkipValidation, field_validator
from pydantic.json_schema import SkipJsonSchema

from reward_designer.arrays import Floats
from reward_designer.budget import Budget
from reward_designer.errors import build_input_error
from reward_designer.mdp.task import Task
from reward_designer.schema.exports import build_data_frame, write_atomically

VERSION = version("reward-designer")
REWARD_FORMAT = 1  # the version of the saved reward format
NO_PAYOUTS_MESSAGE = 'this reply has no payouts; ask for them with include: ["payouts"]'
MAX_LIST_LENGTH = 20  # the length to which lists of examples, such as `wrong_states`, are truncated
PAYOUT_COLUMNS = ["state", "action", "next_state", "reward", "model"]

# Optional fields that are omitted from the JSON if they are None. The second is also not validated or shown by repr.
T = TypeVar("T")
OmittedIfNone = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
UnvalidatedOptional = Annotated[T | None, SkipValidation, Field(exclude_if=lambda value: value is None, repr=False)]


class Part(BaseModel):
    """An immutable object in a reply. Its attribute docstrings are its OpenAPI descriptions."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


class Stats(Part):
    """The cost of a call."""

    lp_solves: int
    """The number of linear programs solved."""
    seconds: float
    """The elapsed time since the start of the call, including any wait for a worker."""

    @classmethod
    def from_budget(cls, budget: Budget) -> Self:
        """Return the current LP count and elapsed time of `budget`."""
        return cls(lp_solves=budget.lp_solves, seconds=round(budget.elapsed, 6))


@dataclass(frozen=True)
class Subject:
    """The task and the weights behind a reply, for reports and wrappers. It is excluded from JSON and equality."""

    task: Task = field(compare=False)
    weights: Floats | None = field(default=None, compare=False)  # shape (features,)


class Reply(Part):
    """The keys that every reply has."""

    stats: Stats
    """The cost of the call."""
    version: str = VERSION
    """The version of Reward Designer."""
    subject: SkipJsonSchema[InstanceOf[Subject] | None] = Field(default=None, exclude=True, repr=False)
    """The task and the weights. None if the reply was parsed from JSON."""

    @field_validator("payouts", mode="before", check_fields=False)
    @classmethod
    def _convert_rows_to_tuples(cls, rows: Any) -> Any:
        """Convert rows parsed from JSON to tuples, so that a reply equals its JSON round trip."""
        if isinstance(rows, list) and set(map(type, rows)) == {list}:
            return list(map(tuple, rows))
        return rows

    def _repr_html_(self) -> str:
        """Return the HTML report, which notebooks display."""
        from reward_designer.outputs import to_html  # a higher layer, which imports this module

        return to_html(self)


class Reward(Reply):
    """A reply that contains a reward."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, for `load_reward`, the wrapper, the command, and any argument that takes a reward."""
        document = {"format": REWARD_FORMAT} | self.model_dump(exclude={"payouts"})
        if rows := get_payout_rows(dict(self)):
            document["payouts"] = rows
        write_atomically(Path(path), pydantic_core.to_json(document))

    def to_frame(self, payouts: bool = False) -> Any:
        """Return a pandas DataFrame of the weights by feature, or with `payouts` of the reward by transition."""
        return build_data_frame(*self.to_table(payouts))

    def to_table(self, payouts: bool = False) -> tuple[list[str], Sequence[Any]]:
        """Return the column names and the rows of `to_frame`. A reply without weights always returns its payouts."""
        rows = get_payout_rows(dict(self))
        if not rows:
            raise build_input_error("reward", NO_PAYOUTS_MESSAGE)
        return PAYOUT_COLUMNS[: len(rows[0])], rows


def get_payout_rows(keys: Mapping[str, Any]) -> Any:
    """Return the rows [state, action, next_state, reward] of the reply whose fields are `keys`.

    They are computed from its `subject` if it has one. Otherwise they are its `payouts`, which may be None.
    """
    subject = keys.get("subject")
    if isinstance(subject, Subject) and subject.weights is not None:
        return subject.task.mdp.build_rows(subject.task.features.compute_payouts(subject.weights))
    return keys.get("payouts")
