"""`audit`: whether a reward teaches the target, and if not, what it teaches instead."""

from dataclasses import replace
from typing import Any

import numpy as np

from reward_designer.analysis.action_gaps import ActionGaps
from reward_designer.analysis.behavior import trace_policy
from reward_designer.analysis.cycles import find_exploited_cycles, find_positive_cycles
from reward_designer.analysis.return_loss import ReturnLossEvaluator
from reward_designer.arrays import Floats, Ints, argsort_smallest
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.io.inputs.own_reward import use_reward_as_original
from reward_designer.io.inputs.policy import check_max_return_lost
from reward_designer.io.inputs.rewards import read_reward
from reward_designer.io.inputs.task import read_task
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.mdp.task import Task
from reward_designer.operations import findings
from reward_designer.operations.design_input import check_subjective_discount
from reward_designer.optimize.tabular.options import ReturnConstraint
from reward_designer.optimize.tabular.targets import derive_target
from reward_designer.schema import replies
from reward_designer.schema.replies import MAX_LIST_LENGTH, Audit, Loop, ModelAudit, WrongState
from reward_designer.schema.requests import AuditRequest, RewardRequest
from reward_designer.tolerances import MAX_DISCOUNT, UNDERFLOW_LIMIT

MAX_WRONG_STATES = 1000
MAX_CYCLE_STATES = 100


def audit(request: AuditRequest, budget: Budget) -> Audit:
    """Return the verdict on the request's reward."""
    request = use_reward_as_original(request, budget)
    task, weights = read_reward(request.reward, read_task(request, budget), "reward")
    check_max_return_lost(request.max_return_lost, task)
    reply = audit_weights(task, weights, request, request.max_return_lost, budget)
    is_original_reward = request.reward is None or isinstance(request.reward, str)
    return _mark_circular(reply, task) if task.is_target_optimal and is_original_reward else reply


def audit_weights(task: Task, weights: Floats, request: RewardRequest, max_loss: float | None, budget: Budget) -> Audit:
    """Audit `weights`, with the `min_gap` and `subjective_discount` of `request`.

    With `max_loss`, the target is the reward's own near-optimal actions if those lose no more of the original return,
    and otherwise a relaxation of the optimal policy that does not.
    """
    mdp = task.mdp
    check_subjective_discount(request.subjective_discount, mdp)
    losses = None
    if mdp.reward is not None:
        evaluator = ReturnLossEvaluator(mdp, task.allowed, budget)
        losses = evaluator.compute_reward_loss(task.features.compute_payouts(weights))
        if max_loss is not None:
            constraint = ReturnConstraint(evaluator, max_loss)
            target = derive_target(task, constraint, weights, mdp.discount, mdp.discount, task.min_gap)
            target = target or derive_target(task, constraint, weights, mdp.discount, mdp.discount, 0.0)
            task = replace(task, target=target or evaluator.relax_target(max_loss))

    problem = DesignProblem.from_task(task)
    keys: dict[str, Any] = {"subjective_discount": 0.0, "holds_up_to": MAX_DISCOUNT}
    model_gaps = np.full(mdp.model_count, np.inf)
    if problem.has_constraints:
        budget.report_progress("audit", "Finding what the reward teaches")
        source = TabularMargins.from_problem(problem).adapt_reference(weights, mdp.discount, budget)
        action_gaps = ActionGaps.from_weights(problem, weights, mdp.discount, source.reference, budget)
        states = problem.dynamics.mdp_states
        np.minimum.at(model_gaps, mdp.model_index[states], action_gaps.gaps[: len(states)])
        keys = _describe_gaps(problem, action_gaps)
        budget.report_progress("audit", "Proving the interval")
        keys |= _verify_interval(source, weights, action_gaps.min_gap.bound, request.subjective_discount, budget)
        budget.report_progress("audit", "Looking for loops")
        keys |= _describe_cycles(problem, action_gaps.policy, task.features.compute_payouts(weights), budget)

    is_correct = model_gaps > 0 if losses is None or max_loss is None else losses <= max_loss
    if request.min_gap is not None:
        is_correct &= model_gaps >= request.min_gap
    if mdp.is_union:
        keys["models"] = [
            ModelAudit(correct=correct, return_lost=None if losses is None else losses[i])
            for i, correct in enumerate(is_correct.tolist())
        ]
    return Audit(
        **keys,
        correct=bool(is_correct.all()),
        return_lost=None if losses is None else losses.max(),
        estimate=findings.build_estimate(problem, weights, max_loss, budget),
        discount=mdp.discount,
        **findings.find_endless_states(mdp, task.allowed),
        excused=findings.build_excused(problem),
        stats=replies.Stats.from_budget(budget),
        subject=replies.Subject(task, weights),
    )


def _mark_circular(reply: Audit, task: Task) -> Audit:
    """Return the failing `reply` of an audit whose target is the audited reward's own optimal policy."""
    pairs, mean_length = trace_policy(task.mdp, task.allowed)
    labels = map(task.mdp.get_pair_labels, pairs[:MAX_LIST_LENGTH])
    actions = [replies.StateAction(state=state, action=action) for state, action in labels]
    behavior = replies.Behavior(actions=actions, mean_episode_length=mean_length)
    models = reply.models and [ModelAudit(correct=False, return_lost=each.return_lost) for each in reply.models]
    changes = {"correct": False, "circular": True, "behavior": behavior, "models": models, "estimate": None}
    return reply.model_copy(update=changes)


def _describe_gaps(problem: DesignProblem, action_gaps: ActionGaps) -> dict[str, Any]:
    """Return the reply's keys about the gap at the objective discount."""
    wrong_count = int((action_gaps.gaps <= 0).sum())
    wrong_states = []
    for index in argsort_smallest(action_gaps.gaps, wrong_count)[:MAX_WRONG_STATES]:
        state, action = problem.get_pair_labels(action_gaps.best_forbidden[index])
        _, allowed_action = problem.get_pair_labels(action_gaps.best_allowed[index])
        advantage = 0.0 - action_gaps.gaps[index]  # never -0.0
        wrong_states.append(WrongState(state=state, action=action, instead_of=allowed_action, by=advantage))
    return {
        "action_gap": action_gaps.min_gap.bound,
        "tightest": findings.build_tightest(problem, action_gaps.min_gap),
        "wrong_state_count": wrong_count,
        "wrong_states": wrong_states,
    }


def _verify_interval(
    source: TabularMargins, weights: Floats, gap: float, low: float | None, budget: Budget
) -> dict[str, Any]:
    """Return the reply's keys about other discounts, for `weights` with this `gap` at the objective discount."""
    discount = source.problem.mdp.discount
    keys: dict[str, Any] = {"subjective_discount": None}
    if gap >= source.problem.task.min_gap:
        keys["subjective_discount"] = source.build_verifier(weights, 0.0, discount, budget).find_subjective_discount()
    if keys["subjective_discount"] is None and discount < MAX_DISCOUNT:
        verifier = source.build_verifier(weights, discount, MAX_DISCOUNT, budget)
        keys["discount_needed"] = verifier.find_first_sufficient_discount()
    if gap > 0:
        keys["holds_up_to"] = source.find_max_discount(weights, discount, budget)
        if low is not None:
            certificate = source.build_verifier(weights, low, discount, budget).certify(UNDERFLOW_LIMIT)
            keys["interval_gap"] = certificate and certificate.gap.bound
    return keys


def _describe_cycles(problem: DesignProblem, policy: Ints, payouts: Floats, budget: Budget) -> dict[str, Any]:
    """Return the reply's keys about the cycles that the optimal `policy` exploits, or else those that another could."""
    mdp = problem.mdp
    cycles = find_exploited_cycles(problem, policy, payouts)
    is_exploited = bool(cycles)
    if not is_exploited and len(problem.dynamics.terminal_states):
        cycles = find_positive_cycles(problem, policy, payouts, budget)
        if cycles:
            target_terminates = np.isfinite(mdp.compute_steps_to_termination(problem.task.allowed[mdp.pair]))
            cycles = cycles[target_terminates[cycles.root_states]]
    if not cycles:
        return {}
    can_terminate = np.isfinite(mdp.compute_steps_to_termination(np.ones(len(mdp.pair), dtype=bool)))
    loops = []
    for i, gain in enumerate(cycles.gains[:MAX_LIST_LENGTH].tolist()):
        pairs = cycles.list_pairs(i)
        listed_pairs = pairs[:MAX_CYCLE_STATES]
        root_state = mdp.pair_state[pairs[0]]
        loop = Loop(
            states=mdp.local_labels.select(mdp.pair_state[listed_pairs]),
            model=int(mdp.model_index[root_state]) if mdp.is_union else None,
            actions=mdp.actions.select(mdp.pair_action[listed_pairs]),
            size=len(pairs),
            reward_per_step=float(f"{gain:.10g}"),
            beats_finishing=is_exploited if can_terminate[root_state] else None,
        )
        loops.append(loop)
    return {"loop_count": len(cycles), "loops": loops}
