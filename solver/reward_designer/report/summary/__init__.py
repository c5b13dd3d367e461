"""Text summaries of replies and errors: the verdict, the next step, facts and tables."""

from reward_designer.errors import RewardDesignerError
from reward_designer.report.summary.audit import summarize_audit, summarize_shaped
from reward_designer.report.summary.base import Summary
from reward_designer.report.summary.design import summarize_design
from reward_designer.report.summary.errors import summarize_error
from reward_designer.report.summary.learning import summarize_frontier, summarize_simulation, summarize_tuned
from reward_designer.schema.replies import Audit, Design, Frontier, Shaped, Simulation, Tuned

__all__ = ["Summary", "summarise"]


def summarise(outcome: object) -> Summary:
    """Return the text summary of a reply or an error."""
    match outcome:
        case Tuned():  # before its base class, Design
            return summarize_tuned(outcome)
        case Design():
            return summarize_design(outcome)
        case Audit():
            return summarize_audit(outcome)
        case Shaped():
            return summarize_shaped(outcome)
        case Frontier():
            return summarize_frontier(outcome)
        case Simulation():
            return summarize_simulation(outcome)
        case RewardDesignerError():
            return summarize_error(outcome)
    raise TypeError(
        f"outcome must be the reply of an operation or a RewardDesignerError, not {type(outcome).__name__}."
    )
