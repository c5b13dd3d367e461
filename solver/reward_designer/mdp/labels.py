"""State and action labels: the integers or strings that identify them in requests and replies."""

import ast
import dataclasses
import re
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from reward_designer.arrays import Ints
from reward_designer.errors import build_input_error, quote_label, quote_value

Label = int | str

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,49}")
_LITERAL = re.compile(r"\([^\\]{1,10000}\)|-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?|True|False")
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


@dataclasses.dataclass(frozen=True, slots=True, repr=False)
class ModelState:
    """A state of one model in a request with several models."""

    model: int
    """The model's index in `models`."""
    state: Label
    """The state's label within that model."""

    def __repr__(self) -> str:
        return f"{quote_label(self.state)} (model {self.model})"


State = Label | ModelState


class Labels(tuple[Any, ...]):
    """An ordered sequence of distinct labels."""

    @cached_property
    def originals(self) -> Sequence[Hashable]:
        """The hashable value that each label was made from, such as a tuple. The default is the label itself."""
        return self

    @cached_property
    def index_by_label(self) -> dict[Hashable, int]:
        """The index of each label and of each original value."""
        return {label: index for labels in (self.originals, self) for index, label in enumerate(labels)}

    @cached_property
    def digests(self) -> Ints:
        """The CRC-32 of each label."""
        return np.array([zlib.crc32(ascii(label).encode()) for label in self])

    def select(self, indices: Ints) -> list[Any]:
        """Return the labels at `indices`."""
        return [self[index] for index in indices.tolist()]

    def find_indices(self, values: Iterable[Hashable]) -> Ints:
        """Return the index of each label or original value, or -1 if it is unknown."""
        lookup = self.index_by_label
        indices = [lookup[value] if value in lookup else lookup.get(make_label(value), -1) for value in values]
        return np.array(indices, np.intp)

    @classmethod
    def from_values(cls, values: Iterable[Hashable]) -> Self:
        """Label the distinct `values`: ascending if all are integers, otherwise in order of first appearance."""
        distinct: list[Any] = list(dict.fromkeys(values))
        return cls(sorted(distinct)) if set(map(type, distinct)) <= {int} else cls.from_originals(distinct)

    @classmethod
    def from_originals(cls, originals: Sequence[Hashable]) -> Self:
        """Label the distinct `originals` in order. Raise `InvalidInput` if two of them get the same label."""
        labels = cls(map(make_label, originals))
        if len(set(labels)) < len(labels):
            duplicate = quote_value(Counter(labels).most_common(1)[0][0])
            raise build_input_error(
                "mdp", f"two values that are not equal are both written {duplicate}; use tuples of numbers"
            )
        vars(labels)["originals"] = originals
        return labels


def make_label(value: Hashable) -> Label:
    """Return the label of `value`: an integer for 3 or "3", otherwise a string that is equal in every process."""
    if type(value) is int:
        return value
    text = str(value) if isinstance(value, str) and not isinstance(value, Enum) else _format_value(value)
    return int(text) if _INTEGER.fullmatch(text) else text


@lru_cache(maxsize=65_536)
def normalize_label(text: str) -> str:
    """Return the spelling that a label shares with its cast to a Gymnasium space.

    Floats are rounded to float32, booleans become integers, and the items of a dict are sorted by key.
    """
    if not _LITERAL.fullmatch(text):
        return text
    try:
        return _format_value(_normalize_value(ast.literal_eval(text)))
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:  # not the text of a literal
        return text


def _normalize_value(value: Any) -> Any:
    """Apply the conversions of `normalize_label` to a parsed literal, recursively."""
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, float) and abs(value) <= _MAX_FLOAT32:
        return float(np.float32(value))
    if not isinstance(value, tuple):
        return value
    items = [_normalize_value(item) for item in value]
    if all(isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in items):
        items.sort(key=lambda item: item[0])
    return tuple(items)


def _format_value(value: Any) -> str:
    """Return a deterministic `repr`: without memory addresses, NumPy type names or hash-dependent order."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Enum):
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(_format_value, value))) + "}"
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    elif hasattr(value, "_asdict"):
        fields = value._asdict()
    elif isinstance(value, tuple):
        items = ", ".join(map(_format_value, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    elif repr(value) == object.__repr__(value) and hasattr(value, "__dict__"):
        fields = vars(value)
    else:
        return repr(value)
    arguments = ", ".join(f"{name}={_format_value(field)}" for name, field in fields.items())
    return f"{type(value).__name__}({arguments})"
