"""The base exceptions, and helpers that format their messages. Errors that carry results are in `schema`."""

import json
import re
import reprlib
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any, ClassVar


class RewardDesignerError(Exception):
    """The base class of all errors. A subclass declares its structured fields as attributes."""

    code: ClassVar[str]
    remedy: dict[str, Any] | None = None
    """Request keys and values with which the request should succeed. `detail` contains them as JSON."""

    def __init__(self, detail: str, **fields: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        vars(self).update(fields)

    def __str__(self) -> str:
        return self.format_detail(lambda key, value: f"{key}={json.dumps(value)}")

    def format_detail(self, format_argument: Callable[[str, Any], str]) -> str:
        """Return `detail`, with each JSON member of `remedy` replaced by `format_argument(key, value)`."""
        detail = self.detail
        for key, value in (self.remedy or {}).items():
            argument = escape_control_characters(format_argument(key, value))
            detail = detail.replace(format_json_member(key, value), argument)
        return detail


class InvalidInput(RewardDesignerError, ValueError):
    """The input is invalid at the location `where`."""

    code = "invalid_input"
    where: str


class TooLarge(RewardDesignerError):
    """The input exceeds the size limit `limit`."""

    code = "too_large"
    limit: int


class SolverFailed(RewardDesignerError):
    """No solver returned a solution that passed verification."""

    code = "solver_failed"


class ServiceError(RewardDesignerError):
    """Raised by a `Client` if the server rejects the request or is `unreachable`. `code` gives the cause."""


def build_input_error(where: str, reason: str) -> InvalidInput:
    """Return an error whose message starts with the location `where`."""
    return InvalidInput(f"{where}: {reason}", where=where)


# Control characters, line separators, bidirectional controls and surrogates. Spaces and joiners are not escaped.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Escape the characters that could break a line, control a terminal or reverse the text direction."""
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def quote_label(label: object) -> str:
    """Return a string label quoted, with control characters escaped, and any other label's `repr`."""
    if not isinstance(label, str):
        return repr(label)
    quote = '"' if "'" in label and '"' not in label else "'"
    return f"{quote}{escape_control_characters(label)}{quote}"


class _TruncatingRepr(reprlib.Repr):
    def repr_str(self, text: str, level: int) -> str:
        return quote_label(text if len(text) <= 46 else f"{text[:21]}...{text[-22:]}")


_TRUNCATING_REPR = _TruncatingRepr(maxlevel=2, maxlist=5, maxtuple=5, maxdict=3, maxlong=48, maxother=48)


def format_json_member(key: str, value: Any) -> str:
    """Return `"key": value` in JSON syntax."""
    return f'"{key}": {json.dumps(value)}'


def quote_value(value: object) -> str:
    """Format an input value for an error message, truncated to 120 characters."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return _TRUNCATING_REPR.repr(value)[:120]


def format_long_value(value: object) -> str:
    """Return the first 200 characters of `str(value)`, for values such as simulator states where any item matters."""
    text = str(value)
    return text if len(text) <= 200 else f"{text[:200]}…"


def quote_values(values: Iterable[object], max_count: int = 6) -> str:
    """Format the first `max_count` values for an error message, with an ellipsis if there are more."""
    texts = [quote_value(value) for value in islice(values, max_count + 1)]
    if len(texts) > max_count:
        texts[-1] = "…"
    return ", ".join(texts)


def suggest_spelling(word: object, candidates: Iterable[object]) -> str:
    """Return a "did you mean" suffix with the candidate most similar to `word`, or "" if none is similar."""
    if not isinstance(word, str):
        return ""
    strings = (candidate for candidate in islice(candidates, 2000) if isinstance(candidate, str))
    candidate_by_key = {candidate[:100].casefold(): candidate for candidate in strings}
    matches = get_close_matches(word[:100].casefold(), candidate_by_key, n=1, cutoff=0.7)
    return f"; did you mean {quote_value(candidate_by_key[matches[0]])}?" if matches else ""
