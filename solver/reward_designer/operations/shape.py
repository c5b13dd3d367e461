"""`shape`: add potential-based shaping to a reward, or test whether a bonus is potential-based."""

import numpy as np

from reward_designer.analysis import shaping
from reward_designer.arrays import Floats, Mask, build_mask
from reward_designer.budget import Budget
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.own_reward import use_reward_as_original
from reward_designer.io.inputs.rewards import build_payout_task, read_transition_rewards
from reward_designer.io.inputs.task import read_task
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.policy_iteration import OptimalSolution
from reward_designer.operations import findings
from reward_designer.operations.audit import audit_weights
from reward_designer.schema.replies import Shaped, Stats, Subject, Witness
from reward_designer.schema.requests import ShapeRequest

MAX_WITNESS_STEPS = 100


def shape(request: ShapeRequest, budget: Budget) -> Shaped:
    """Add the shaping of `request.potential`, or else `request.bonus`, to the reward, and audit the sum."""
    if (request.potential is None) == (request.bonus is None):
        raise build_input_error("potential", "give either a potential to shape with, or a bonus to test")
    request = use_reward_as_original(request, budget)
    task = read_task(request, budget)
    mdp = task.mdp
    if request.bonus is not None and request.reward is None and mdp.reward is None:
        base_reward = np.zeros(len(mdp.pair))
    else:
        base_reward = read_transition_rewards(request.reward, task, "reward")

    witness = None
    if request.bonus is None:
        potential = request.scale * _read_potential(request, mdp, base_reward, budget)
        reward_terms = [base_reward, *shaping.compute_shaping_terms(mdp, potential)]
        note = "The potential is set to 0 once an episode has ended; otherwise the best policy could change."
    else:
        bonus = request.scale * read_transition_rewards(request.bonus, task, "bonus")
        reward_terms = [base_reward, bonus]
        fit = shaping.PotentialFit.from_bonus(mdp, bonus)
        potential = fit.potential
        if fit.residuals.any():
            witness = _build_witness(fit, bonus)
            note = "The bonus is not potential-based, so it can change the best policy."
        else:
            note = "The bonus is potential-based, with a potential of 0 at terminal states."

    shaped_task, weights = build_payout_task(task, *reward_terms)
    effective_potential = np.where(mdp.terminal, 0, potential)
    return Shaped(
        payouts=mdp.build_rows(shaped_task.features.compute_payouts(weights)),
        potential_based=witness is None,
        potential=None if witness else _serialize_potential(mdp, effective_potential),
        zeroed_terminals=mdp.states.select(np.flatnonzero(effective_potential != potential)),
        note=note,
        witness=witness,
        fingerprint=findings.compute_environment_fingerprint(mdp),
        audit=audit_weights(shaped_task, weights, request, None, budget),
        stats=Stats.from_budget(budget),
        subject=Subject(shaped_task, weights),
    )


def _read_potential(request: ShapeRequest, mdp: Mdp, base_reward: Floats, budget: Budget) -> Floats:
    """Return the unscaled potential (S,) that `request.potential` lists or names."""
    potential = request.potential
    if isinstance(potential, str) and potential == "distance":
        is_goal = shaping.find_goal_states(mdp, base_reward) if request.goal is None else _read_goal(request.goal, mdp)
        return shaping.compute_distance_potential(mdp, is_goal, base_reward)
    if request.goal is not None:
        raise build_input_error("goal", 'requires the potential "distance"')
    if not isinstance(potential, str):
        return _read_potential_values(potential, mdp)
    if potential == "optimal":
        return OptimalSolution.from_payouts(mdp, base_reward, mdp.discount, budget).values
    raise build_input_error(
        "potential", f'expected values by state, "distance" or "optimal", not {quote_value(potential)}'
    )


def _read_potential_values(potential: object, mdp: Mdp) -> Floats:
    """Read a value for each state or, for a union, a list with those of each model; shape (S,)."""
    if not mdp.is_union:
        return values.read_numbers_by_label(potential, mdp.states, "state", "potential")
    entries = values.read_list(potential, "potential", "a list with each model's values")
    if len(entries) != mdp.model_count:
        raise build_input_error("potential", f"expected {mdp.model_count} entries, one per model, not {len(entries)}")
    model_potentials = [
        values.read_numbers_by_label(entries[index], states, "state", f"potential[{index}]")
        for index, states in enumerate(mdp.model_states)
    ]
    return np.concatenate(model_potentials)


def _read_goal(goal: object, mdp: Mdp) -> Mask:
    """Read a non-empty list of state labels as a mask; shape (S,)."""
    labels = values.read_list(goal, "goal")
    states = values.find_label_indices(labels, mdp.states, "state", values.build_item_locator("goal"))
    if not len(states):
        raise build_input_error("goal", "expected at least one state")
    return build_mask(states, len(mdp.states))


def _serialize_potential(mdp: Mdp, potential: Floats) -> dict[str, float] | list[dict[str, float]]:
    """Return `potential` (S,) as a dict by state label or, for a union, as one dict per model."""
    numbers = iter(potential.tolist())
    model_potentials = [{str(state): next(numbers) for state in states} for states in mdp.states_by_model]
    return model_potentials if mdp.is_union else model_potentials[0]


def _build_witness(fit: shaping.PotentialFit, bonus: Floats) -> Witness:
    """Return a path on which the discounted sum of `bonus` (T,) differs from that of the fitted shaping."""
    path, is_cycle = fit.find_witness()
    return Witness(
        steps=fit.mdp.build_rows(bonus, path[:MAX_WITNESS_STEPS]),
        is_loop=is_cycle,
        pays=fit.sum_discounted(bonus, path),
        should_pay=fit.sum_discounted(bonus - fit.residuals, path),
    )
