"""Conversion of the command's sources and options to a request."""

import json
import sys
from pathlib import Path
from typing import Any

import reward_designer as rd
from reward_designer.schema import ConvertOptions, build_input_error
from reward_designer_service.command.arguments import LEARNER_OPTIONS


def build_request(operation: str, options: dict[str, Any]) -> dict[str, Any]:
    """Load the request for `operation` from `options["sources"]`. The other `options` override its keys."""
    model_options = {key: options.pop(key) for key in (*ConvertOptions.model_fields, "own_reward") if key in options}
    env_args = {key: _parse_value(text) for key, text in options.pop("env_arg", [])}
    sources = [sys.stdin.buffer.read() if source == "-" else source for source in options.pop("sources")]
    learner = {key: options.pop(key) for key in LEARNER_OPTIONS if key in options}
    if learner:
        options["learner"] = learner
    if "signs" in options:
        options["signs"] = {name: _parse_value(sign.removeprefix("+")) for name, sign in options["signs"]}
    if "rewards" in options:
        options["rewards"] = {name: value if value == "own" else Path(value) for name, value in options["rewards"]}
    discounts = options.get("discounts", ())
    if len(discounts) == 1 and discounts[0] >= 1:  # a count, not a discount
        options["discounts"] = discounts[0]
    source = sources if len(sources) > 1 else sources[0]
    if operation != "audit":
        return rd.load_request(source, options, env_args=env_args, **model_options)
    request = rd.load_request(source, options, env_args=env_args, default_policy=None, **model_options)
    return _add_audit_policy(request)


def _add_audit_policy(request: dict[str, Any]) -> dict[str, Any]:
    """Return `request` with the default policy, unless that would compare the original reward with itself."""
    models = request["models"] if isinstance(request.get("models"), list) else [request]
    if "policy" in request or all(not isinstance(model, dict) or "policy" in model for model in models):
        return request
    if request.get("reward", "own") == "own":
        raise build_input_error(
            "policy",
            "an audit of the model's own reward against its own optimal policy checks nothing; give the policy that "
            "you intend with --policy, or the reward to audit with --reward",
        )
    return request | {"policy": "optimal"}


def _parse_value(text: str) -> Any:
    """Parse `text` as JSON or as a Python boolean, or otherwise return it unchanged."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
