"""Assembly of a request from one or more sources and the arguments of a call."""

from collections.abc import Mapping, Sequence
from typing import Any

from reward_designer.api.reading.sources import (
    add_default_policy,
    add_own_reward,
    convert_filename_to_path,
    load_single_model_request,
    read_source,
)
from reward_designer.budget import Limits
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files import loading
from reward_designer.io.inputs import gymnasium
from reward_designer.io.inputs.mdp import read_mdp
from reward_designer.io.inputs.task import prefix_error_location
from reward_designer.schema.arguments import Sources
from reward_designer.schema.requests import ConvertOptions, Model


def load_request(
    source: Sources,
    keys: Mapping[str, Any] | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    default_policy: str | None = "optimal",
    **options: Any,
) -> dict[str, Any]:
    """Read the whole request in a file, with its policy and its other keys: `design(**load_request(path))`.

    Args:
        source: Any source that `load` accepts. A list of them gives `models`.
        keys: Request keys that override those in the source.
        env_args: The arguments of `gymnasium.make`, if the source is an id.
        default_policy: The policy of a model that has none, or None to omit it.
        **options: The options of `load`.
    """
    own_reward = options.pop("own_reward", None)
    if isinstance(source, list):
        requests = [load_request(item, env_args=env_args, default_policy=default_policy, **options) for item in source]
        request = _merge_requests(requests)
        check_shared_terminal(request["models"], options.get("terminal"))
    else:
        if env_args:
            if not gymnasium.is_environment_id(source):
                raise build_input_error("env_args", "this requires a Gymnasium id as the source, not a file")
            source = gymnasium.make_environment(str(source), env_args)
        request = read_source(source, ConvertOptions.read(options), Limits(), "standard input")
        request = add_default_policy(request, default_policy)
    request = add_own_reward(request, own_reward, Limits())
    return loading.load_parts(_override_keys(request, keys or {}))


def _override_keys(request: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `request` with `overrides`, which also replace each model's values. `learner` is merged key by key."""
    result = {**request, **overrides}
    if isinstance(request.get("learner"), dict) and "learner" in overrides:
        result["learner"] = request["learner"] | overrides["learner"]
    if isinstance(request.get("models"), list) and "models" not in overrides:
        result["models"] = [_remove_keys(model, overrides) for model in request["models"]]
    return result


def _remove_keys(model: Any, keys: Mapping[str, Any]) -> Any:
    """Return `model` without `keys`. A value that is not a dict is left for validation to reject."""
    if not isinstance(model, dict):
        return model
    return {key: value for key, value in model.items() if key not in keys}


def _merge_requests(requests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return one request with the models of all `requests`, which must agree on their other keys."""
    merged: dict[str, Any] = {"models": []}
    for request in requests:
        if "models" in request:
            raise build_input_error("models", "a request that has several models cannot be merged with others")
        merged["models"].append({key: request[key] for key in Model.model_fields if key in request})
        for key, value in request.items():
            if key not in Model.model_fields and merged.setdefault(key, value) != value:
                raise build_input_error(
                    key, "the requests give it different values; make them equal, or pass it only as an option"
                )
    return merged


def check_shared_terminal(models: Sequence[Mapping[str, Any]], terminal: Any) -> None:
    """Reject a `terminal` option for several `models` that discards a state's transitions in only some of them."""
    if terminal is None:
        return
    ignored_by_model = [set(read_mdp(model.get("mdp"), Limits()).ignored_states) for model in models]
    for index, ignored_states in enumerate(ignored_by_model):
        differing_states = ignored_states.difference(set.intersection(*ignored_by_model))
        if differing_states:
            state = min(differing_states, key=str)
            raise build_input_error(
                "terminal",
                f"this applies to every model, but state {quote_value(state)} has transitions in model {index} and "
                "none in another; mark each model's terminal states in the model itself, in a table as a row with the "
                "state and no action",
            )


def build_request(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `arguments` of a library call as a request, with every model and file loaded.

    A model's file supplies the value of each argument that is None, if it has that key.
    """
    keys = {key: convert_filename_to_path(key, value) for key, value in arguments.items() if value is not None}
    options = ConvertOptions.read({key: keys.pop(key) for key in ConvertOptions.model_fields if key in keys})
    own_reward = keys.pop("own_reward", None)
    if isinstance(keys.get("rewards"), Mapping):
        keys["rewards"] = {name: convert_filename_to_path("reward", value) for name, value in keys["rewards"].items()}
    if isinstance(keys.get("mdp"), list | tuple) and "models" not in keys:
        keys["models"] = keys.pop("mdp")

    source_keys: dict[str, Any] = {"mdp": None}
    if isinstance(keys.get("models"), list | tuple):
        entries = keys.pop("models")
        source_keys |= _load_models(entries, keys, options)
        keys["models"] = source_keys["models"]
    if "mdp" in keys:
        source_keys |= load_single_model_request(keys.pop("mdp"), options, Limits())
    defaults = {key: value for key, value in source_keys.items() if key in arguments}
    return loading.load_parts(add_own_reward(defaults | keys, own_reward, Limits()))


def _load_models(entries: Sequence[Any], call_keys: Mapping[str, Any], options: ConvertOptions) -> dict[str, Any]:
    """Return the merged request of several models.

    A model's `policy` and `features` come from its entry if it has them, else from the call, else from its source.

    Args:
        entries: For each model, a source, or a mapping with the source as `mdp` and other keys of `Model`.
        call_keys: The call's other arguments that are not None.
        options: The values that override those in each source.
    """
    source_requests = []
    explicit_keys = []
    for index, entry in enumerate(entries):
        model = dict(entry) if isinstance(entry, Mapping) and "mdp" in entry else {"mdp": entry}
        with prefix_error_location(f"models[{index}]"):
            source_requests.append(load_single_model_request(model.pop("mdp"), options, Limits()))
        explicit_keys.append({key: convert_filename_to_path(key, value) for key, value in model.items()})
    request = _merge_requests(source_requests)
    request["models"] = [
        {"mdp": model["mdp"]} | _remove_keys(model, call_keys) | model_keys
        for model, model_keys in zip(request["models"], explicit_keys, strict=True)
    ]
    check_shared_terminal(request["models"], options.terminal)
    return request
