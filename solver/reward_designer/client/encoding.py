"""JSON encoding of the library's arguments. The user's functions run, and their files are read, on the client."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pydantic_core
from scipy import sparse

from reward_designer.budget import Budget, Limits
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs.features import read_features
from reward_designer.io.inputs.policy import read_policy
from reward_designer.io.inputs.saved_reward import SavedReward
from reward_designer.io.inputs.task import prefix_error_location
from reward_designer.io.inputs.values import is_list
from reward_designer.mdp.labels import Label, ModelState, make_label
from reward_designer.mdp.model import Mdp
from reward_designer.operations.convert import convert, list_allowed_actions
from reward_designer.schema.replies import Reply
from reward_designer.schema.requests import FeatureSpec

REWARD_KEYS = ("reward", "bonus", "closest_to")
DESIGN_OPERATIONS = ("design", "tune")


def encode_request(operation_name: str, request: dict[str, Any]) -> bytes:
    """Serialize an operation's arguments as a JSON request. Models in `request` must already be loaded as `Mdp`."""
    models = []
    if isinstance(request.get("models"), list):
        models = [_apply_shared_keys(request, model) for model in request["models"]]
    all_models = models or [request]
    encoder = _LabelEncoder([model["mdp"] for model in all_models if model["mdp"] is not None])
    if operation_name in DESIGN_OPERATIONS and any(map(_has_named_features, all_models)):
        # A remote reply holds no model, so its payouts could not be computed from its weights.
        request["include"] = [*request.get("include", ()), "payouts"]
    if models:
        request = request | {"policy": None, "features": None, "models": []}
        for index, model in enumerate(models):
            with prefix_error_location(f"models[{index}]"):
                request["models"].append(_encode_model(model, encoder))
    elif request["mdp"] is not None:
        request = _encode_model(request, encoder)
    request = request | {key: encoder.encode_rows(request[key]) for key in REWARD_KEYS if key in request}
    rewards = request.get("rewards")
    if isinstance(rewards, Mapping):
        request["rewards"] = {name: encoder.encode_rows(reward) for name, reward in rewards.items()}
    if "goal" in request:
        request["goal"] = encoder.encode_labels(request["goal"])
    return pydantic_core.to_json(encoder.encode_keys(request), fallback=_encode_array)


def _apply_shared_keys(request: dict[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    """Return `model` with the request's `policy` and `features` as defaults."""
    return model | {key: request.get(key) for key in ("policy", "features") if model.get(key) is None}


def _has_named_features(model: Mapping[str, Any]) -> bool:
    features = model.get("features")
    return callable(features) or (
        isinstance(features, Mapping | FeatureSpec) and dict(features).get("names") is not None
    )


def _encode_model(model: dict[str, Any], encoder: _LabelEncoder) -> dict[str, Any]:
    """Return `model` with its `mdp`, `policy` and `features` as data. Functions are evaluated on the MDP."""
    mdp = model["mdp"]
    policy = model.get("policy")
    features = model.get("features")
    converted = convert(mdp, read_features(features, mdp, Limits()) if callable(features) else None)
    if policy is not None and not isinstance(policy, str):
        policy = _Encoded(list_allowed_actions(read_policy(policy, mdp, Budget())))
    if isinstance(features, Mapping | FeatureSpec):
        features = dict(features)
        features["names"] = encoder.encode_labels(features.get("names"))
        features["entries"] = encoder.encode_rows(features.get("entries"))
    return model | {"mdp": _Encoded(converted.mdp), "policy": policy, "features": converted.features or features}


class _Encoded:
    """A value that is already serializable, so that `encode_keys` does not traverse it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _LabelEncoder:
    """An encoder that replaces the states, actions and feature names that JSON cannot represent with their labels.

    Malformed values are returned unchanged, for the server to reject with the library's message.
    """

    def __init__(self, mdps: list[Mdp]) -> None:
        # The library matches by equality, so a plain tuple must get the label of the named tuple that it equals.
        self._labels: dict[Hashable, Label] = {
            original: label
            for mdp in mdps
            for labels in (mdp.states, mdp.actions)
            for original, label in zip(labels.originals, labels, strict=True)
            if not isinstance(original, str | Real)
        }

    def encode_label(self, value: Any) -> Any:
        """Return the label of a state, action or feature name, such as a tuple."""
        if type(value) in (str, int, float) or value is None or isinstance(value, Real | np.bool_):
            return value
        if isinstance(value, ModelState):
            value = {"model": value.model, "state": value.state}
        if isinstance(value, dict):
            return {key: self.encode_label(item) for key, item in value.items()}
        try:
            return self._labels[value]
        except KeyError:
            return make_label(value)
        except TypeError:  # unhashable
            return value

    def encode_labels(self, labels: Any) -> Any:
        """Encode each item of a list. Any other value is returned unchanged."""
        return list(map(self.encode_label, labels)) if is_list(labels) else labels

    def encode_rows(self, rows: Any) -> Any:
        """Encode each cell of a list of rows. A flat list of weights keeps its values."""
        return list(map(self.encode_labels, rows)) if is_list(rows) else rows

    def encode_keys(self, value: Any) -> Any:
        """Convert the keys of nested mappings to strings, and replies to their JSON."""
        match value:
            case _Encoded():
                return value.value
            case Reply():
                saved_reward = SavedReward.read(value)
                return value.model_dump() | ({"payouts": saved_reward.payouts} if saved_reward.has_payouts else {})
            case Mapping():
                return {
                    str(self._labels.get(key) or make_label(key)): self.encode_keys(item) for key, item in value.items()
                }
            case list() | tuple() if any(isinstance(item, Mapping) for item in value):
                return list(map(self.encode_keys, value))
        return value


def _encode_array(value: Any) -> Any:
    """Convert a NumPy or SciPy value to Python lists and scalars. Raise `InvalidInput` for any other type."""
    if sparse.issparse(value):
        value = value.toarray()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise build_input_error("request", f"{quote_value(value)} cannot be serialized as JSON for the server")
