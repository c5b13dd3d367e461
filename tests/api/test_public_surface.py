"""The names and formats that users' programs depend on. `WRITE_SNAPSHOTS=1` records an intended change."""

import argparse
import dataclasses
import inspect
import json
import os
import pickle
import pickletools

import gymnasium
import pytest

import reward_designer as rd
from reward_designer_service.command.arguments import build_parser
from reward_designer_service.server.settings import Settings
from tests.support.oracle import load_example
from tests.support.small_models import CASES

PROSE_KEYS = {"description", "summary", "example", "examples", "verdict", "note", "stats", "version"}
METHODS = {
    "Client": [*rd.OPERATIONS, "close"],
    "Design": ["save", "to_frame", "to_numpy"],
    "Shaped": ["save", "to_frame"],
    "Audit": ["to_frame"],
    "Frontier": ["to_frame"],
    "Simulation": ["to_frame"],
}


def assert_snapshot(name, actual):
    path = CASES / "snapshots" / f"{name}.json"
    if os.environ.get("WRITE_SNAPSHOTS"):
        path.write_text(json.dumps(actual, indent=1, sort_keys=True) + "\n")
    assert json.loads(json.dumps(actual)) == json.loads(path.read_text())


def remove_prose(value, is_property_map=False):
    """Return a JSON value without its free text and timings, and with its floats rounded."""
    if isinstance(value, dict):
        retained = {key: child for key, child in value.items() if is_property_map or key not in PROSE_KEYS}
        return {key: remove_prose(child, key == "properties") for key, child in retained.items()}
    if isinstance(value, list):
        return [remove_prose(child) for child in value]
    return round(value, 4) + 0.0 if isinstance(value, float) else value


def describe_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        f"{parameter.name} {parameter.kind.name} {parameter.default!r}"
        for parameter in parameters
        if parameter.name != "self"
    ]


def test_openapi_document(server):
    assert_snapshot("openapi", remove_prose(server.client.get("/openapi.json").json()))


def test_library_names_and_signatures():
    surface = {}
    for name in [*rd.__all__, "Client", "DesignedReward", "explore"]:
        value = getattr(rd, name)
        surface[name] = None
        if inspect.isroutine(value):
            surface[name] = describe_signature(value)
        elif name in ("Client", "DesignedReward"):
            surface[name] = describe_signature(value.__init__)
        elif name in ("Budget", "Limits", "ModelState", "Progress", "Summary"):
            surface[name] = [field.name for field in dataclasses.fields(value)]
        for method in METHODS.get(name, ()):
            surface[f"{name}.{method}"] = describe_signature(getattr(value, method))
    assert_snapshot("library", surface)


def test_command_options_and_settings():
    subparsers = next(action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    options = {name: sorted(command._option_string_actions) for name, command in subparsers.choices.items()}
    assert_snapshot("command", {"options": options, "settings": sorted(Settings.model_fields)})


@pytest.mark.parametrize(
    ("operation", "options"),
    [
        ("design", {"include": ["payouts", "holds_up_to", "feature_expectations"]}),
        ("audit", {"reward": [0.1, 1, -1]}),
        ("shape", {"potential": "distance"}),
        ("frontier", {"discounts": [0.9, 0.95]}),
        ("simulate", {"rewards": {"own": "own"}, "learner": {"runs": 2, "steps": 100}}),
    ],
)
def test_replies(operation, options):
    reply = getattr(rd, operation)(**load_example("grid"), **options)
    assert_snapshot(f"reply_{operation}", remove_prose(json.loads(reply.model_dump_json())))


def test_saved_reward_keys(tmp_path):
    path = tmp_path / "reward.json"
    rd.design(**load_example("grid")).save(path)
    assert_snapshot("saved_reward", remove_prose(json.loads(path.read_text())))


def test_pickled_wrapper():
    path = CASES / "snapshots/wrapper.pickle"
    if os.environ.get("WRITE_SNAPSHOTS"):
        env = gymnasium.make("FrozenLake-v1", is_slippery=False).unwrapped
        wrapper = rd.DesignedReward(env, [[0, 1, 0.5], [4, 1, -2]])
        wrapper.reset(seed=0)
        path.write_bytes(pickle.dumps(wrapper))
    strings = {argument for _, argument, _ in pickletools.genops(path.read_bytes()) if isinstance(argument, str)}
    modules = {string for string in strings if string.startswith("reward_designer")}
    assert modules == {"reward_designer.environments.wrapper"}
    wrapper = pickle.loads(path.read_bytes())
    assert [wrapper.step(action)[1] for action in (1, 1, 2)] == [0.5, -2, 0]
    assert wrapper.spec.additional_wrappers[-1].entry_point == "reward_designer.environments.wrapper:DesignedReward"
