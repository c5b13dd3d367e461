"""The summaries of errors."""

from dataclasses import replace
from typing import Any

from reward_designer.errors import RewardDesignerError, quote_value
from reward_designer.report.formatting import format_value
from reward_designer.report.summary.base import Summary
from reward_designer.report.summary.design import summarize_design
from reward_designer.report.tables import build_tables
from reward_designer.schema.errors import DeadlineExceeded, GapTooSmall, NoRewardExists
from reward_designer.schema.replies import Design


def summarize_error(error: RewardDesignerError) -> Summary:
    """Summarize an error. Its message and remedy are the next step, except after a timeout with a usable design."""
    if isinstance(error, DeadlineExceeded) and error.best:
        return _summarize_timeout(error.best)
    detail = error.format_detail(_format_remedy)
    if isinstance(error, NoRewardExists):
        return _summarize_infeasibility(error, detail)
    verdict = "No reward has an acceptable gap." if isinstance(error, GapTooSmall) else "There is no answer."
    return Summary(good=False, verdict=verdict, next_step=detail, facts={"Error": error.code})


def _summarize_timeout(best_design: Design) -> Summary:
    summary = summarize_design(best_design)
    return replace(
        summary,
        good=None,
        verdict="Time ran out, but with a proven reward in hand.",
        remark=f"{summary.verdict} {summary.remark}",
        next_step="It can be used as it is. With more time, a design may do better.",
    )


def _summarize_infeasibility(error: NoRewardExists, detail: str) -> Summary:
    """Summarize the infeasible subset of the constraints, and the correction set if there is one."""
    states = [constraint.qualified_state for constraint in error.conflict]
    rows = ([constraint.qualified_state, constraint.action, constraint.over] for constraint in error.conflict)
    facts = {}
    if error.mend:
        facts["Teachable if any action will do in"] = ", ".join(map(format_value, error.mend))
    return Summary(
        good=False,
        verdict=f"No reward with these features {'teaches' if error.proven else 'was found to teach'} the target.",
        next_step=detail,
        facts=facts,
        tables=build_tables("Conflicting demands", ["state", "action", "must beat"], rows, error.conflict_size, states),
        states={"in conflict": states, "to set free": error.mend or []},
    )


def _format_remedy(key: str, value: Any) -> str:
    """Format a request key and its suggested value as a phrase."""
    if key == "signs":
        return "signs of " + ", ".join(f"{sign} for {quote_value(name)}" for name, sign in value.items())
    return f"{key} on {value['on']}" if key == "features" else f"a {key} of {value}"
