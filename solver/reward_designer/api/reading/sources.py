"""Reading of a single source: JSON, a file, a DataFrame, or a Gymnasium environment or its id."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reward_designer.budget import Limits
from reward_designer.errors import build_input_error
from reward_designer.io.files import loading
from reward_designer.io.inputs import gymnasium
from reward_designer.io.inputs.mdp import read_mdp
from reward_designer.io.inputs.own_reward import attach_original_reward
from reward_designer.mdp.model import Mdp
from reward_designer.operations import convert as convert_operation
from reward_designer.schema.arguments import AnyReward, Source, Values
from reward_designer.schema.requests import ConvertOptions, Layout


def load(
    source: Source,
    *,
    discount: float | None = None,
    terminal: Values | None = None,
    start: Values | None = None,
    layout: Layout | None = None,
    own_reward: AnyReward | None = None,
    limits: Limits | None = None,
) -> Mdp:
    """Read and validate an MDP once, to use it in many calls. The options override the values in the source.

    Args:
        source: The JSON of `mdp`; a CSV, xlsx, JSON, npz or MATLAB file, by path or as bytes; a pandas DataFrame, or a
            dict of them by action; or a Gymnasium environment or its id.
        discount: The objective discount.
        terminal: The terminal states, or a mask over the states.
        start: The start states, or their probabilities.
        layout: The order of an array's axes, if its shape is ambiguous.
        own_reward: The model's own reward, if the source has none: rows by state, by state and action or by transition,
            or a file or DataFrame of them.
        limits: The maximum input size.

    Example:
        >>> rd.load("FrozenLake-v1", discount=0.95)
        Mdp(16 states, 4 actions, 128 transitions, discount 0.95)
    """
    options = ConvertOptions.read({"discount": discount, "terminal": terminal, "start": start, "layout": layout})
    limits = limits or Limits()
    request = load_single_model_request(source, options, limits)
    return add_own_reward(request, own_reward, limits)["mdp"]


@loading.pause_garbage_collection()
def load_single_model_request(source: Any, options: ConvertOptions, limits: Limits) -> dict[str, Any]:
    """Return the request in `source`, which must have one model, with `mdp` as an `Mdp`."""
    request = read_source(source, options, limits)
    if "models" in request:
        raise build_input_error("mdp", "this request has several models; read it with load_request")
    return request | {"mdp": read_mdp(request.get("mdp"), limits)}


def read_source(source: Any, options: ConvertOptions, limits: Limits, bytes_name: str = "body") -> dict[str, Any]:
    """Return the request in `source`, whose `mdp` may not be validated yet.

    Args:
        source: Any source that `load` accepts.
        options: The values that override those in the source.
        limits: The maximum input size.
        bytes_name: The location of `source` in errors, if it is bytes.
    """
    if gymnasium.is_environment_id(source):
        source = gymnasium.make_environment(source, {})
    if isinstance(source, str | os.PathLike | bytes):
        return loading.read_request(*loading.read_file(source, bytes_name), options, limits)
    if loading.is_frame_source(source):
        return loading.read_frame_request(source, options, limits)
    if hasattr(source, "unwrapped"):
        source = gymnasium.describe_environment(source)
        if options.discount is None:
            raise build_input_error("discount", "an environment has none; pass the objective discount, such as 0.95")
    if isinstance(source, Mdp) and options.mdp_overrides:
        return {"mdp": _override_mdp_keys(source, options.mdp_overrides, limits)}
    if isinstance(source, Mapping):
        return {"mdp": {**source, **options.mdp_overrides}}
    return {"mdp": source}


def _override_mdp_keys(mdp: Mdp, overrides: Mapping[str, Any], limits: Limits) -> Mdp:
    """Rebuild `mdp` from its JSON, with `overrides` for keys such as `discount`."""
    mdp_json = convert_operation.convert(mdp).mdp or {}
    rebuilt_mdp = read_mdp({**mdp_json, **overrides}, limits)
    # JSON has only the labels, so restore the Python objects that they represent.
    return replace(rebuilt_mdp, states=mdp.states, actions=mdp.actions)


def add_default_policy(request: dict[str, Any], policy: str | None) -> dict[str, Any]:
    """Return `request` with `policy`, unless that is None or the request has a policy or several models."""
    if policy is None or "models" in request or "policy" in request:
        return request
    return request | {"policy": policy}


def add_own_reward(request: Mapping[str, Any], own_reward: Any, limits: Limits) -> dict[str, Any]:
    """Return `request` with `own_reward`, unless that is None, as the original reward of each of its models."""
    if own_reward is None:
        return dict(request)
    models = request.get("models")
    if isinstance(models, list):
        return {**request, "models": [add_own_reward(model, own_reward, limits) for model in models]}
    rows = loading.load_part("reward", convert_filename_to_path("reward", own_reward))
    mdp = read_mdp(request.get("mdp"), limits)
    return {**request, "mdp": attach_original_reward(mdp, rows)}


def convert_filename_to_path(key: str, value: Any) -> Any:
    """Return `value` as a `Path` if it is a filename for a `key` that accepts a file, and otherwise unchanged.

    A filename contains a period, whereas a keyword such as "optimal" does not.
    """
    is_filename = key in loading.PART_BY_KEY and isinstance(value, str) and "." in value
    return Path(value) if is_filename else value
