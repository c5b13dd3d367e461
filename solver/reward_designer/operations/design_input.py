"""From a request for a reward to the reduced problem and its options."""

from dataclasses import replace

import numpy as np

from reward_designer.analysis.return_loss import ReturnLossEvaluator
from reward_designer.arrays import Floats
from reward_designer.budget import Budget, check_limit
from reward_designer.errors import build_input_error
from reward_designer.io.inputs.bounds import read_bounds
from reward_designer.io.inputs.features import read_features
from reward_designer.io.inputs.policy import check_max_return_lost
from reward_designer.io.inputs.rewards import read_reward_to_repair
from reward_designer.io.inputs.task import read_task, specifies_features
from reward_designer.mdp.features import FeatureDomain, Features
from reward_designer.mdp.model import Mdp
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.tabular.options import DesignOptions, ReturnConstraint
from reward_designer.schema.requests import DesignRequest, FeatureSpec

MAX_FEATURE_EXPECTATIONS = 1_000_000
MAX_SMALL_STATE_COUNT = 1000
SMALL_MODEL_TOLERANCE = 1e-4
LARGE_MODEL_TOLERANCE = 0.01


def read_design(request: DesignRequest, budget: Budget) -> tuple[DesignProblem, DesignOptions]:
    """Validate `request`, and fill in its defaults."""
    task = read_task(request, budget)
    original = None
    if request.closest_to is not None:
        task, original = read_reward_to_repair(request.closest_to, task, specifies_features(request), "closest_to")
        budget.limits.check_size("features", len(original))
    mdp = task.mdp
    check_subjective_discount(request.subjective_discount, mdp)
    bounds = _read_checked_bounds(request, task.features, original)

    check_max_return_lost(request.max_return_lost, task)
    return_constraint = None
    if request.max_return_lost is not None:
        evaluator = ReturnLossEvaluator(mdp, task.allowed, budget)
        return_constraint = ReturnConstraint(evaluator, request.max_return_lost)
        task = replace(task, target=evaluator.relax_target(request.max_return_lost))

    prefers_max_gap = mdp.is_estimated and request.tolerance is None  # that is the most robust to estimation errors
    default_tolerance = SMALL_MODEL_TOLERANCE if len(mdp.states) <= MAX_SMALL_STATE_COUNT else LARGE_MODEL_TOLERANCE
    options = DesignOptions(
        bounds=bounds,
        low=mdp.discount if request.subjective_discount is None else request.subjective_discount,
        high=max(mdp.discount, request.safe_up_to or 0),
        search_discount=request.subjective_discount is None and original is None and not prefers_max_gap,
        tolerance=request.tolerance or default_tolerance,
        original=original,
        max_nonzero=request.max_nonzero,
        return_constraint=return_constraint,
    )
    return DesignProblem.from_task(task), options


def replace_features(
    request: DesignRequest, problem: DesignProblem, options: DesignOptions, domain: FeatureDomain, budget: Budget
) -> tuple[DesignProblem, DesignOptions]:
    """Return `problem` and `options` for the indicator features of `domain`."""
    features = read_features(FeatureSpec(on=domain), problem.mdp, budget.limits)
    bounds = _read_checked_bounds(request, features, options.original)
    return DesignProblem.from_task(replace(problem.task, features=features)), replace(options, bounds=bounds)


def check_subjective_discount(discount: float | None, mdp: Mdp) -> None:
    """Raise `InvalidInput` if `discount` is above the objective discount."""
    if discount is not None and discount > mdp.discount:
        raise build_input_error(
            "subjective_discount", f"{discount:g} is above the objective discount, {mdp.discount:g}"
        )


def _read_checked_bounds(request: DesignRequest, features: Features, original: Floats | None) -> Floats:
    """Return the bounds, and check the request's other keys that depend on the features."""
    bounds = read_bounds(request, features, original)
    forced_count = np.count_nonzero((bounds[0] > 0) | (bounds[1] < 0))
    if request.max_nonzero and forced_count > request.max_nonzero:
        raise build_input_error(
            "max_nonzero", f"the bounds of {forced_count} weights exclude 0, which is more than {request.max_nonzero}"
        )
    if "feature_expectations" in request.include:
        check_limit(MAX_FEATURE_EXPECTATIONS, len(features.mdp.states) * len(features.names), "feature expectations")
    return bounds
