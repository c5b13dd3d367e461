"""The targets that satisfy `max_return_lost`. Each is the set of near-optimal actions of some candidate reward."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.budget import Budget
from reward_designer.constraints.tabular import TabularCertificate, TabularMargins
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.mdp.target import Target
from reward_designer.mdp.task import Task
from reward_designer.optimize.tabular.options import DesignOptions, ReturnConstraint

NEAR_OPTIMAL_FACTOR = 1.01  # times `min_gap`: the actions outside a derived target then have a provable gap


def derive_target(
    task: Task, constraint: ReturnConstraint, weights: Floats, low: float, high: float, min_gap: float
) -> Target | None:
    """Return the actions within about `min_gap` of optimal for `weights` on [low, high], if they meet `constraint`."""
    gap = task.features.compute_payout_gap(NEAR_OPTIMAL_FACTOR * min_gap, low)
    return constraint.evaluator.derive_target(
        task.features.compute_payouts(weights), low, high, gap, constraint.max_loss
    )


def certify_weights(
    problem: DesignProblem, options: DesignOptions, weights: Floats, min_gap: float, budget: Budget
) -> TabularCertificate | None:
    """Return a certificate if `weights` keep `min_gap` for the target of `problem`, from `options.low` up."""
    if not problem.has_constraints:
        return None
    source = TabularMargins.from_problem(problem).adapt_reference(weights, problem.mdp.discount, budget)
    return source.build_verifier(weights, options.low, options.high, budget).certify(min_gap)


def certify_derived_target(
    task: Task, options: DesignOptions, weights: Floats, min_gap: float, budget: Budget
) -> TabularCertificate | None:
    """Certify `weights` for their own near-optimal actions, if `options.return_constraint` admits that target."""
    if not options.return_constraint:
        return None
    target = derive_target(task, options.return_constraint, weights, options.low, options.high, min_gap)
    if not target:
        return None
    return certify_weights(DesignProblem.from_task(replace(task, target=target)), options, weights, min_gap, budget)


def iterate_problems(
    problem: DesignProblem, options: DesignOptions, candidates: Iterable[Floats], budget: Budget
) -> Iterator[DesignProblem]:
    """Yield `problem`, and with a return constraint also those for the targets of `original` and of the `candidates`.

    A problem that duplicate actions make infeasible is skipped.
    """

    def derive_problems(rewards: Iterable[Floats]) -> Iterator[DesignProblem]:
        for weights in rewards:
            if certificate := certify_derived_target(problem.task, options, weights, problem.task.min_gap, budget):
                yield certificate.source.problem

    if options.original is not None:
        yield from derive_problems([np.clip(options.original, *options.bounds)])
    if not len(problem.infeasible_states):
        yield problem
    if options.return_constraint:
        yield from derive_problems(candidates)
