"""The summaries of an audit and of a shaped reward."""

from dataclasses import replace

import numpy as np

from reward_designer.errors import quote_value, quote_values
from reward_designer.mdp.labels import State
from reward_designer.report.formatting import format_labels, format_value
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
from reward_designer.report.tables import Table, build_tables, build_transition_tables
from reward_designer.schema.replies import Audit, Behavior, Shaped, Subject

REPAIR_ADVICE = "Repair it: a design with closest_to set to this reward is the least change that teaches the target."


def summarize_audit(audit: Audit) -> Summary:
    """Summarize an audit: whether the reward is correct, and if not, where its optimal policy deviates."""
    if audit.behavior:
        return _summarize_circular_audit(audit.behavior)
    if _is_original_reward(audit.subject):  # its return loss relative to itself is trivially 0
        audit = audit.model_copy(update={"return_lost": None})

    warning = build_training_warning(audit)
    gap = format_value(audit.action_gap)
    good = None if warning else True
    remark = describe_max_discount(audit)
    next_step = warning or "It needs no repair. To choose a reward by simulated learning, use tune."
    if audit.action_gap is not None and audit.action_gap > 0 and audit.subjective_discount is None:
        good = None if audit.correct else False
        verdict = f"This reward teaches the target, but its action gap of {gap} is under min_gap."
        next_step = (
            warning or "To widen the gap, design with closest_to set to this reward, and with the min_gap you need."
        )
    elif not audit.correct:
        good = False
        verdict = _describe_failure(audit)
        remark = _describe_worst_violation(audit)
        next_step = REPAIR_ADVICE
    elif audit.action_gap is None:
        verdict = UNCONSTRAINED_VERDICT
    else:
        verdict = f"This reward teaches the target, with an action gap of {gap}."

    wrong_states = [wrong_state.qualified_state for wrong_state in audit.wrong_states]
    loop_walks = [list(map(loop.qualify_state, loop.states)) for loop in audit.loops]
    return Summary(
        good=good,
        verdict=qualify_claim(audit, verdict),
        remark=remark,
        next_step=next_step,
        facts=_build_audit_facts(audit),
        tables=_build_audit_tables(audit, wrong_states, loop_walks),
        states={
            "wrong": wrong_states,
            "in a loop": [state for walk in loop_walks for state in walk],
            "never ends": audit.endless_states,
        },
    )


def summarize_shaped(shaped: Shaped) -> Summary:
    """Summarize a shaped reward: the summary of its audit, and the witness if the bonus is not potential-based."""
    summary = summarize_audit(shaped.audit)
    facts = dict(summary.facts)
    tables = summary.tables
    next_step = f"Train on the sum. {TRAINING_ADVICE}" if summary.good else summary.next_step
    if witness := shaped.witness:
        walk_kind = "loop" if witness.is_loop else "route"
        facts[f"The {walk_kind} below"] = (
            f"pays {format_value(witness.pays)}, where a potential would pay {format_value(witness.should_pay)}"
        )
        tables = build_transition_tables(f"A {walk_kind} that shows it", "bonus", witness.steps) + tables
        if not summary.good:
            next_step += " Shaping with a potential instead would change no best action."
    if shaped.zeroed_terminals:
        facts["Potential set to 0 at"] = quote_values(shaped.zeroed_terminals)
    return replace(summary, remark=f"{shaped.note} {summary.remark}", next_step=next_step, facts=facts, tables=tables)


def _is_original_reward(subject: Subject | None) -> bool:
    """Return whether the audited reward equals the model's original reward on every transition."""
    if not subject or subject.weights is None or subject.task.mdp.reward is None:
        return False
    return np.array_equal(subject.task.features.compute_payouts(subject.weights), subject.task.mdp.reward)


def _summarize_circular_audit(behavior: Behavior) -> Summary:
    """Summarize an audit of a reward against its own optimal policy, by describing that policy."""
    length = behavior.mean_episode_length
    if length is None:
        duration = "may never terminate"
    else:
        duration = f"lasts {format_value(length)} {'step' if length == 1 else 'steps'} on average"
    states = [pair.qualified_state for pair in behavior.actions]
    rows = ([pair.qualified_state, pair.action] for pair in behavior.actions)
    return Summary(
        good=False,
        verdict="This audit is circular: the target is the reward's own optimal policy, so any reward would pass.",
        remark=f"An agent on this reward takes action {quote_value(behavior.actions[0].action)} in the start state "
        f"{format_labels(states[:1])}, and an episode {duration}.",
        next_step="Give the policy that you intend, or another reward to audit against this one.",
        tables=build_tables("Optimal actions", ["state", "action"], rows, states=states),
    )


def _describe_failure(audit: Audit) -> str:
    """Return the verdict of a failed audit."""
    verdict = "This reward loses more of the model's own return than is allowed."
    if audit.wrong_states:
        states = format_labels([wrong_state.qualified_state for wrong_state in audit.wrong_states[:4]], 3)
        count = audit.wrong_state_count
        location = f"state {states}" if count == 1 else f"{count:,} states ({states})"
        cause = "it is wrong" if audit.action_gap else "a forbidden action ties with it"
        verdict = f"This reward does not teach the target: {cause} in {location}."
    if audit.loops and audit.loops[0].beats_finishing:
        verdict += f" An agent would farm a loop that pays {audit.loops[0].reward_per_step:.4g} a step."
    if audit.return_lost is not None:
        loss = format_value(audit.return_lost) if audit.return_lost else "none"
        verdict += f" From the starts, that loses {loss} of the model's own return."
    return verdict


def _describe_worst_violation(audit: Audit) -> str:
    """Return a sentence on the forbidden action with the largest advantage, or "" if there is none."""
    if not audit.wrong_states:
        return ""
    worst = audit.wrong_states[0]
    return (
        f"In state {format_labels([worst.qualified_state])} an agent {'would' if worst.by else 'may'} take "
        f"{quote_value(worst.action)} instead of {quote_value(worst.instead_of)}."
    )


def _build_audit_facts(audit: Audit) -> dict[str, str]:
    facts = {f"Gap at {format_value(audit.discount)}": format_value(audit.action_gap)}
    optional_values = {
        "Subjective discount": audit.subjective_discount,
        "Gap is acceptable at": audit.discount_needed,
        "Gap over the interval": audit.interval_gap,
    }
    facts |= {name: format_value(value) for name, value in optional_values.items() if value is not None}
    if audit.models:
        facts["Correct in"] = f"{sum(model.correct for model in audit.models):,} of {len(audit.models):,} models"
    facts |= build_return_loss_facts(audit)
    facts |= build_nontermination_facts(audit, "The target")
    facts |= build_unconstrained_facts(audit.excused)
    return facts


def _build_audit_tables(audit: Audit, wrong_states: list[State], loop_walks: list[list[State]]) -> list[Table]:
    """Build the tables of wrong states, of loops, and of models with the failed ones first."""
    wrong_rows = ([row.qualified_state, row.action, row.instead_of, row.by] for row in audit.wrong_states)
    wrong_headings = ["state", "an agent takes", "instead of", "by"]
    tables = build_tables("Wrong states", wrong_headings, wrong_rows, audit.wrong_state_count, wrong_states)

    loop_rows = (
        [format_labels(walk, 6), loop.size, loop.reward_per_step, loop.beats_finishing]
        for walk, loop in zip(loop_walks, audit.loops, strict=True)
    )
    loop_headings = ["states", "size", "pays a step", "beats finishing"]
    tables += build_tables("Loops", loop_headings, loop_rows, audit.loop_count, [walk[0] for walk in loop_walks])

    indexed_models = sorted(enumerate(audit.models or ()), key=lambda item: item[1].correct)
    model_rows = ([index, model.correct, model.return_lost] for index, model in indexed_models)
    return tables + build_tables("Models", ["model", "correct", "own return lost"], model_rows)
