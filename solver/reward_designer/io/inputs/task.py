"""Construction of a `Task` from the keys of every request: `mdp` or `models`, `policy`, `features` and `min_gap`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reward_designer.budget import Budget, check_limit
from reward_designer.errors import InvalidInput, build_input_error
from reward_designer.io.inputs import values
from reward_designer.io.inputs.evidence import check_evidence
from reward_designer.io.inputs.features import read_features
from reward_designer.io.inputs.mdp import read_mdp
from reward_designer.io.inputs.policy import is_optimal_keyword, read_policy
from reward_designer.mdp.task import Task
from reward_designer.mdp.union import merge_tasks
from reward_designer.schema.requests import DEFAULT_MIN_GAP, MAX_MODEL_COUNT, Model, Request

MDP_AND_MODELS_MESSAGE = "give either mdp or models, not both"


def read_task(request: Request, budget: Budget) -> Task:
    """Return the task of `request`, and reject one whose data leaves the reward unconstrained."""
    task = read_unchecked_task(request, budget)
    policies = [request.policy] if request.models is None else _list_model_values(request, "policy")
    check_evidence(task, {policy for policy in policies if isinstance(policy, str)})
    return task


def read_unchecked_task(request: Request, budget: Budget) -> Task:
    """Return the task of `request`, even if its data leaves the reward unconstrained."""
    features = {"on": "state"} if request.features is None else request.features
    min_gap = request.min_gap or DEFAULT_MIN_GAP
    if request.models is None:
        return _read_model_task(request.mdp, request.policy, features, min_gap, budget)
    if request.mdp is not None:
        raise build_input_error("models", MDP_AND_MODELS_MESSAGE)
    return _read_union_task(request.models, request.policy, features, min_gap, budget)


def _read_model_task(mdp_spec: Any, policy: Any, features: Any, min_gap: float, budget: Budget) -> Task:
    """Return the task of a single model."""
    for key, value in {"mdp": mdp_spec, "policy": policy}.items():
        if value is None:
            raise build_input_error(key, "this key is required")
    mdp = read_mdp(mdp_spec, budget.limits)
    parsed_features = read_features(features, mdp, budget.limits)
    target = read_policy(policy, mdp, budget)
    return Task(parsed_features, target, min_gap, is_optimal_keyword(policy))


def _read_union_task(models: Any, default_policy: Any, default_features: Any, min_gap: float, budget: Budget) -> Task:
    """Return the task on the disjoint union of `models`. The size limits apply to their totals."""
    entries = values.read_list(models, "models")
    check_limit(MAX_MODEL_COUNT, len(entries), "models")
    if not entries:
        raise build_input_error("models", "give at least one model")
    tasks: list[Task] = []
    state_count = 0
    transition_count = 0
    for index, entry in enumerate(entries):
        budget.check_deadline()
        where = f"models[{index}]"
        model = Model.read(entry, where)
        policy = default_policy if model.policy is None else model.policy
        features = default_features if model.features is None else model.features
        with prefix_error_location(where):
            task = _read_model_task(model.mdp, policy, features, min_gap, budget)
            tasks.append(task)
            _check_compatibility(task, tasks[0])
        state_count += len(task.mdp.states)
        transition_count += len(task.mdp.pair)
        budget.limits.check_size("states", state_count)
        budget.limits.check_size("transitions", transition_count)
    union_task = merge_tasks(tasks)
    budget.limits.check_size("features", len(union_task.features.names))
    return union_task


def _check_compatibility(task: Task, first_task: Task) -> None:
    """Raise `InvalidInput` unless both tasks have the same discount and the same feature domain."""
    for where, actual, expected in (
        ("mdp.discount", task.mdp.discount, first_task.mdp.discount),
        ("features.on", task.features.on, first_task.features.on),
    ):
        if actual != expected:
            raise build_input_error(where, f"is {actual}, but {expected} in models[0]; it must be equal in all models")


def specifies_features(request: Request) -> bool:
    """Return whether a validated request, or any of its models, sets `features`."""
    return any(features is not None for features in [request.features, *_list_model_values(request, "features")])


def _list_model_values(request: Request, key: str) -> list[Any]:
    """Return each model's value of `key`, or the request's where the model has none."""
    if request.models is None:
        return []
    model_values = [dict(model).get(key) for model in request.models]
    return [getattr(request, key) if value is None else value for value in model_values]


@contextmanager
def prefix_error_location(prefix: str) -> Iterator[None]:
    """Prepend `prefix`, such as "models[1]", to the location of any `InvalidInput` that the block raises."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{prefix}.{error.detail}", where=f"{prefix}.{error.where}") from None
