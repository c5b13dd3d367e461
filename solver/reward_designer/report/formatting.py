"""Formatting of numbers and labels for summaries and table cells."""

from collections.abc import Sequence

from reward_designer.errors import escape_control_characters, quote_label, quote_value, quote_values
from reward_designer.mdp.labels import State
from reward_designer.schema.replies import Estimate


def format_value(value: object) -> str:
    """Format a number, an estimate or a label as one line of at most 200 characters."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0.0:.6g}"  # adding 0.0 turns -0.0 into 0.0
    if isinstance(value, Estimate):
        return _format_estimate(value)
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    text = escape_control_characters(str(value))
    return text if len(text) <= 200 else f"{text[:120]}…{text[-79:]}"


def _format_estimate(estimate: Estimate) -> str:
    """Format `estimate` as its mean ± the half-width of its confidence interval."""
    half_width = estimate.high - estimate.mean
    if half_width <= 1e-9 * abs(estimate.mean):  # rounding error
        half_width = 0.0
    if abs(estimate.mean) >= 100:
        return f"{estimate.mean:,.0f} ± {half_width:,.0f}"
    return f"{estimate.mean:.3g} ± {half_width:.2g}"


def format_labels(labels: Sequence[State], max_count: int = 1) -> str:
    """Quote the first `max_count` of `labels`. If quoting would truncate one of them, quote only the first, in full."""
    if all(quote_value(label) == quote_label(label) for label in labels[:max_count]):
        return quote_values(labels, max_count)
    first_label = format_value(quote_label(labels[0]))
    return f"{first_label}, …" if len(labels) > 1 else first_label
