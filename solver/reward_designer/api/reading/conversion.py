"""Conversion of any source to a JSON request."""

import os
from collections.abc import Callable, Mapping
from typing import Any, cast

from reward_designer.api.reading.requests import check_shared_terminal
from reward_designer.api.reading.sources import (
    add_default_policy,
    add_own_reward,
    convert_filename_to_path,
    read_source,
)
from reward_designer.budget import Budget, Limits
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files import loading
from reward_designer.io.inputs.features import read_features
from reward_designer.io.inputs.mdp import read_mdp
from reward_designer.io.inputs.policy import is_optimal_keyword, read_policy
from reward_designer.io.inputs.task import MDP_AND_MODELS_MESSAGE
from reward_designer.io.inputs.values import read_list
from reward_designer.operations import convert as convert_operation
from reward_designer.schema.arguments import AnyPolicy, AnyReward, Sources
from reward_designer.schema.replies import Converted
from reward_designer.schema.requests import ConvertOptions


def convert(
    mdp: Sources,
    *,
    policy: AnyPolicy | None = None,
    features: Callable[[Any, Any, Any], Any] | None = None,
    own_reward: AnyReward | None = None,
    limits: Limits | None = None,
    **options: Any,
) -> Converted:
    """Convert a model, or a list of models, to a JSON request for a pipeline in any language.

    Args:
        mdp: Any source that `load` accepts, or a request from `load_request`. A file's other keys are preserved.
        policy: Overrides the source's policy. A function of a state is evaluated in each state.
        features: A function of a transition, whose values are written to the request.
        own_reward: The model's own reward, as in `load`.
        limits: The maximum input size.
        **options: The options of `load`; or `part`, if the file holds a "policy", "features", a "reward" or a
            "potential".

    Example:
        >>> request = rd.convert("FrozenLake-v1", discount=0.95).model_dump()
        >>> request["policy"], request["mdp"]["transitions"][2][:3]
        ('optimal', (0, 1, 0))
    """
    parsed_options = ConvertOptions.read(options)
    limits = limits or Limits()
    if features is not None and not callable(features):
        raise build_input_error("features", "expected a function; put other features in the request unconverted")
    if part := parsed_options.part:
        if not isinstance(mdp, str | os.PathLike | bytes):
            raise build_input_error("part", "this requires a file as the source")
        return Converted(**{part: loading.read_part(*loading.read_file(mdp), part, limits)})
    if isinstance(mdp, list | tuple):
        if parsed_options.terminal:
            requests = [read_source(source, parsed_options, limits) for source in mdp]
            check_shared_terminal(requests, parsed_options.terminal)
        models = [
            convert(source, policy=policy, features=features, own_reward=own_reward, limits=limits, **options)
            for source in mdp
        ]
        return Converted(models=models)

    is_request = isinstance(mdp, Mapping) and not mdp.keys().isdisjoint({"mdp", "models"})
    request = dict(cast(Mapping[str, Any], mdp)) if is_request else read_source(mdp, parsed_options, limits)
    request = add_default_policy(request, "optimal")
    request = add_own_reward(request, own_reward, limits)
    overrides = {"policy": convert_filename_to_path("policy", policy), "features": features}
    return _convert_request(request, overrides, {}, limits)


@loading.pause_garbage_collection()
def _convert_request(
    request: Any, overrides: dict[str, Any], inherited: Mapping[str, Any], limits: Limits
) -> Converted:
    """Return `request` as JSON.

    Args:
        request: A request, or one of its `models`.
        overrides: The `policy` and `features` that replace those of `request`, or None for each.
        inherited: The `policy` and `features` of the enclosing request that must be evaluated for each model.
        limits: The maximum input size.
    """
    if not isinstance(request, Mapping):
        raise build_input_error("models", f"expected objects, not {quote_value(request)}")
    keys = dict(inherited)
    keys |= {key: value for key, value in request.items() if value is not None or key not in inherited}
    if keys.get("models") is not None:
        if keys.get("mdp") is not None:
            raise build_input_error("models", MDP_AND_MODELS_MESSAGE)
        functions = {key: keys.pop(key) for key in overrides if callable(keys.get(key))}
        entries = read_list(keys["models"], "models")
        keys["models"] = [_convert_request(entry, overrides, functions, limits) for entry in entries]
        return Converted.model_validate(keys)

    keys |= {key: loading.load_part(key, value) for key, value in overrides.items() if value is not None}
    mdp = read_mdp(keys.get("mdp"), limits)
    features = keys.get("features")
    tabulated_features = read_features(features, mdp, limits) if callable(features) else None
    converted = convert_operation.convert(mdp, tabulated_features)
    keys["mdp"] = converted.mdp
    keys["features"] = converted.features or features

    policy = keys.get("policy")
    has_explicit_override = overrides["policy"] is not None and not isinstance(policy, str)
    if callable(policy) or has_explicit_override:
        keys["policy"] = convert_operation.list_allowed_actions(read_policy(policy, mdp, Budget()))
    elif is_optimal_keyword(policy):
        keys["policy"] = converted.policy
    return Converted.model_validate(keys)
