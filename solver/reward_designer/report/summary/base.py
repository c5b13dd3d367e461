"""The `Summary` class, and the sentences and facts that the summaries of designs and audits have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reward_designer.errors import quote_values
from reward_designer.mdp.labels import State
from reward_designer.report.formatting import format_labels, format_value
from reward_designer.report.tables import Table
from reward_designer.schema.replies import Audit, Design, Excused
from reward_designer.tolerances import HIGH_DISCOUNT

MIN_CORRECT_FRACTION = 0.9  # of the posterior samples; below it, the summary advises collecting more data
TRAINING_ADVICE = "Save it, and pay it in your environment with DesignedReward."
UNCONSTRAINED_VERDICT = "The target forbids nothing, so every reward teaches it."


@dataclass(frozen=True)
class Summary:
    """A reply or an error as text.

    Attributes:
        good: True for a success, False for a failure, and None for a neutral or qualified result.
        verdict: The main result.
        remark: Details or limits of the verdict.
        next_step: The recommended action.
        facts: Formatted values, by name.
        tables: Tables of details.
        states: The states to highlight in a report's plots, by category.
    """

    good: bool | None
    verdict: str
    remark: str = ""
    next_step: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    states: Mapping[str, Sequence[State]] = field(default_factory=dict)


def qualify_claim(reply: Design | Audit, claim: str) -> str:
    """Restrict the sentence `claim` to the estimated model, if the model of `reply` is estimated."""
    if reply.estimate and claim:
        return f"On the estimated model, {claim[0].lower()}{claim[1:]}"
    return claim


def describe_max_discount(reply: Design | Audit) -> str:
    """Return a sentence on the highest discount at which the reward is verified, or "" if that is unknown."""
    if reply.holds_up_to is None or reply.action_gap is None:
        return ""
    max_discount = format_value(reply.holds_up_to)
    if reply.holds_up_to >= HIGH_DISCOUNT:
        return qualify_claim(reply, f"It is proven to go on teaching the target up to the discount {max_discount}.")
    return qualify_claim(
        reply,
        f"It is proven to teach the target only up to the discount {max_discount}. A learner with a higher one may "
        "learn something else: use tune, or design with safe_up_to.",
    )


def build_training_warning(reply: Design | Audit) -> str:
    """Return what the user must check before training on a correct reward, or "" if there is nothing."""
    if reply.action_gap is None:
        return "Check the policy, and max_return_lost if you gave it: they allow every action."
    if reply.estimate and reply.estimate.untried_state_count:
        return (
            f"Collect more steps first, or list the terminal states: {reply.estimate.untried_state_count:,} states "
            "were entered but never left, and what lies beyond them is unknown."
        )
    if reply.estimate and reply.estimate.share_correct < MIN_CORRECT_FRACTION:
        return (
            f"Collect more steps first, or allow some max_return_lost: it is correct on only "
            f"{reply.estimate.share_correct:.0%} of the models that these counts allow."
        )
    if reply.endless_states:
        states = format_labels(reply.endless_states, 3)
        return f"Check the target first: from state {states}, it never ends the episode."
    return ""


def build_unconstrained_facts(excused: Excused) -> dict[str, str]:
    """Return the counts of the actions and states that add no constraint, if there are any."""
    counts = {
        "twin actions": excused.twin_count,
        "unreachable states": excused.unreachable_count,
        "states that allow every action": excused.free_count,
    }
    text = ", ".join(f"{category}: {count:,}" for category, count in counts.items() if count)
    return {"Left unconstrained": text} if text else {}


def build_nontermination_facts(reply: Design | Audit, policy_name: str) -> dict[str, str]:
    """Return the states from which the policy called `policy_name` never terminates, if there are any."""
    if not reply.endless_states:
        return {}
    text = f"{reply.endless_state_count:,} states: {quote_values(reply.endless_states)}"
    return {f"{policy_name} never ends from": text}


def build_return_loss_facts(reply: Design | Audit) -> dict[str, str]:
    """Return the loss of original return, and for an estimated model the posterior evaluation."""
    facts = {}
    if reply.return_lost is not None:
        facts["Own return lost"] = format_value(reply.return_lost)
    if posterior := reply.estimate:
        facts["Correct on"] = f"{posterior.share_correct:.0%} of {posterior.draws} models drawn from the counts"
        if loss := posterior.return_lost:
            facts["Return lost on those"] = f"{loss.median:.3g} at the median, and at most {loss.high:.3g} on 95%"
        if posterior.untried_state_count or posterior.untried_pair_count:
            facts["Never tried"] = f"{posterior.untried_state_count:,} states, {posterior.untried_pair_count:,} pairs"
    return facts
