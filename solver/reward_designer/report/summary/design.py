"""The summary of a design."""

from decimal import ROUND_FLOOR, Context

import numpy as np

from reward_designer.report.formatting import format_value
from reward_designer.report.summary.base import (
    TRAINING_ADVICE,
    UNCONSTRAINED_VERDICT,
    Summary,
    build_nontermination_facts,
    build_return_loss_facts,
    build_training_warning,
    build_unconstrained_facts,
    describe_max_discount,
    qualify_claim,
)
from reward_designer.report.tables import Table, build_tables
from reward_designer.schema.replies import Design

MAX_UNSORTED_WEIGHT_COUNT = 20  # more weights are listed by magnitude instead of in feature order
FEATURE_DOMAIN_DESCRIPTIONS = {
    "state": "in each state",
    "next_state": "on arriving in a state",
    "state_action": "for each state and action",
    "transition": "for each transition",
}


def summarize_design(design: Design) -> Summary:
    """Summarize a design: its verified gap and interval, its weights, and its changes to `closest_to`."""
    verdict = UNCONSTRAINED_VERDICT
    facts = {"Subjective discount": _describe_subjective_discount(design)}
    states = {"never ends": design.endless_states}
    if tightest := design.tightest:
        verdict = _describe_verified_gap(design)
        pair = f"state {format_value(tightest.qualified_state)}, action {format_value(tightest.action)}"
        facts["Tightest"] = f"{pair}, at {tightest.discount:.4g}"
        states["tightest"] = [tightest.qualified_state]
    facts["Paid"] = FEATURE_DOMAIN_DESCRIPTIONS[design.on]
    facts |= build_nontermination_facts(design, "An agent on this reward")
    facts |= build_unconstrained_facts(design.excused)
    facts |= build_return_loss_facts(design)
    facts["Work"] = f"{design.stats.lp_solves:,} LP solves in {design.stats.seconds:.2f} s"

    tables = _build_weight_tables(design)
    next_step = f"{TRAINING_ADVICE} To choose a reward by simulated learning, use tune."
    if design.changes is not None:
        facts["Changed"] = f"{len(design.changes):,} of {len(design.reward):,} weights"
        rows = ([change.feature, change.before, change.after] for change in design.changes)
        tables = build_tables("Changes", ["feature", "before", "after"], rows, len(design.changes)) + tables
        if design.changes:
            next_step = "Make the changes below in your reward, or save this one and pay it in its place."
        else:
            next_step = "Keep your reward: it needs no change."

    warning = build_training_warning(design)
    return Summary(
        good=None if warning else True,
        verdict=qualify_claim(design, verdict),
        remark=describe_max_discount(design),
        next_step=warning or next_step,
        facts=facts,
        tables=tables,
        states=states,
    )


def _describe_verified_gap(design: Design) -> str:
    """Return the verdict. The gap is rounded down, so that it remains a lower bound."""
    lower = format_value(design.subjective_discount)
    upper = format_value(design.safe_up_to or design.discount)
    interval = f"the discount {upper}" if lower == upper else f"every discount from {lower} to {upper}"
    gap = float(Context(6, ROUND_FLOOR).create_decimal_from_float(design.action_gap or 0))
    return f"This reward teaches the target with an action gap of at least {gap:g}, proven at {interval}."


def _describe_subjective_discount(design: Design) -> str:
    """Format the subjective discount, which is only an upper bound unless a search proved it minimal."""
    discount = format_value(design.subjective_discount)
    if design.minimal:
        return f"{discount} (proven least)"
    if design.lower_bound is None:
        return f"at most {discount}"
    return f"at most {discount}; no reward's is under {format_value(design.lower_bound)}"


def _build_weight_tables(design: Design) -> list[Table]:
    weight_count = len(design.reward)
    order = np.arange(weight_count)
    if weight_count > MAX_UNSORTED_WEIGHT_COUNT:
        order = np.argsort(-np.abs(design.reward), kind="stable")
    rows = ([design.features[index], design.reward[index]] for index in order)
    return build_tables("Weights", ["feature", "weight"], rows, weight_count, kind="weights")
