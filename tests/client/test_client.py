"""`rd.Client` against a server process. Its replies and errors must equal the library's."""

import re
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from enum import Enum

import gymnasium
import numpy as np
import pytest
from scipy import sparse

import reward_designer as rd
from benchmarks import families
from benchmarks.servers import Server, find_free_port, wait_until
from tests.support.oracle import ROOT
from tests.support.service import ENDLESS_SIMULATION, GRID, SLOW_SIMULATION, find_busy_workers

SHORT_TRAINING = {"learner": {"steps": 500, "runs": 2}}
# The first state lacks the action that is named first, so JSON has the actions in another order.
REORDERED_ACTIONS_MDP = {
    "discount": 0.9,
    "states": ["a", "b"],
    "transitions": [["b", "x", "a", 1.0, 1.0], ["b", "y", "b", 1.0, 0.0], ["a", "y", "b", 1.0, 0.0]],
}
FROZEN_LAKE = {"mdp": gymnasium.make("FrozenLake-v1"), "discount": 0.9}
Cell = namedtuple("Cell", "row column")
Move = Enum("Move", "RIGHT STAY")


def create_corridor(create_state):
    """Return a request whose states are `create_state(0, column)` and whose actions are enum members."""
    states = [create_state(0, column) for column in range(3)]
    transitions = [[states[i], Move.RIGHT, states[i + 1], 1.0, float(i)] for i in range(2)]
    transitions += [[states[i], Move.STAY, states[i], 1.0, 0.0] for i in range(2)]
    return {"mdp": {"discount": 0.9, "transitions": transitions, "terminal": states[2:]}, "policy": "optimal"}


TUPLE_CORRIDOR = create_corridor(lambda *coordinates: coordinates)
TUPLE_ROWS = [[(0, 1), Move.RIGHT, (0, 2), 1.0], [(0, 0), Move.STAY, (0, 0), -0.5]]
TUPLE_FEATURES = {
    "on": "state_action",
    "names": [("move", 1), "stay"],
    "entries": [((0, 1), Move.RIGHT, ("move", 1), 1), ((0, 0), Move.STAY, "stay", np.float32(1))],
}
CALLS = {
    "tuples in feature entries": ("audit", TUPLE_CORRIDOR | {"features": TUPLE_FEATURES, "reward": {("move", 1): 1}}),
    "tuples in shared feature entries": (
        "audit",
        TUPLE_CORRIDOR | {"mdp": [TUPLE_CORRIDOR["mdp"]] * 2, "features": TUPLE_FEATURES, "reward": [1, -1]},
    ),
    "tuples in goal": ("shape", TUPLE_CORRIDOR | {"potential": "distance", "goal": [(0, 2)]}),
    "tuples in the goal of several models": (
        "shape",
        TUPLE_CORRIDOR
        | {"mdp": [TUPLE_CORRIDOR["mdp"]] * 2, "potential": "distance"}
        | {"goal": [{"model": index, "state": (0, 2)} for index in range(2)]},
    ),
    "tuples in reward and bonus": ("shape", TUPLE_CORRIDOR | {"reward": TUPLE_ROWS, "bonus": [((0, 1), 0.5)]}),
    "tuples in closest_to": ("design", TUPLE_CORRIDOR | {"closest_to": TUPLE_ROWS}),
    "tuples in rewards": ("simulate", TUPLE_CORRIDOR | SHORT_TRAINING | {"rewards": {"rows": TUPLE_ROWS}}),
    "tuples for named tuples": ("shape", create_corridor(Cell) | {"reward": TUPLE_ROWS, "potential": {(0, 1): 1}}),
    "JSON": ("design", GRID | {"include": ["payouts"]}),
    "a repair": ("design", families.build_chain(5) | {"closest_to": [0] * 5, "include": ["feature_expectations"]}),
    "an environment": ("design", FROZEN_LAKE | {"policy": "optimal", "include": ("payouts",)}),
    "a policy as a function": ("audit", FROZEN_LAKE | {"policy": lambda state: {1, 2} if state % 2 else None}),
    "arrays": ("audit", FROZEN_LAKE | {"policy": np.ones(16, int), "reward": np.linspace(0, 1, 16)}),
    "features as a function": (
        "frontier",
        {"mdp": [families.build_chain(n)["mdp"] for n in (4, 6)], "policy": lambda _: "right", "discounts": 2}
        | {"features": lambda state, action, next_state: {"on": next_state > state}},
    ),
    "a sparse matrix": (
        "audit",
        families.build_chain(3)
        | {"features": {"names": ["end"], "matrix": sparse.csr_array([[0], [0], [1]])}, "reward": [1]},
    ),
    "weights by pair": (
        "audit",
        {"mdp": REORDERED_ACTIONS_MDP, "policy": "optimal", "features": {"on": "state_action"}, "reward": [0, 1, -1]},
    ),
    "weights by pair, for several models": (
        "audit",
        {
            "mdp": [REORDERED_ACTIONS_MDP] * 2,
            "policy": "optimal",
            "features": {"on": "state_action"},
            "reward": [0, 1, -1],
        },
    ),
    "a reply": ("simulate", GRID | SHORT_TRAINING | {"rewards": {"designed": rd.design(**GRID), "own": "own"}}),
    "a bonus": ("shape", GRID | {"potential": "distance"}),
    "a large body, as a job": ("audit", families.build_chain(5000)),
    "an infeasible target": (
        "design",
        families.build_chain(4) | {"features": {"names": ["same"], "matrix": [[1]] * 4}, "bounds": (0.5, 1)},
    ),
    "an audit without min_gap": ("audit", GRID | {"reward": 1e-6 * np.array(rd.design(**GRID).reward)}),
    "an audit with min_gap": ("audit", GRID | {"reward": 1e-6 * np.array(rd.design(**GRID).reward), "min_gap": 0.01}),
    "a circular audit": ("audit", FROZEN_LAKE | {"policy": "optimal"}),
    "a small gap": ("design", GRID | {"min_gap": 1}),
    "a misspelled key": ("tune", GRID | {"min_gaps": 1}),
}


@pytest.fixture
def client(server):
    with rd.Client(server.url) as client:
        yield client


def capture_outcome(operation, arguments):
    """Return the type and the comparable fields of the operation's reply or error."""
    try:
        reply = operation(**arguments)
    except rd.RewardDesignerError as error:
        return type(error), {key: value for key, value in vars(error).items() if key != "subject" and value is not None}
    return type(reply), {key: value for key, value in reply if key not in ("stats", "subject", "audit")}


@pytest.mark.parametrize("case", CALLS)
def test_outcome_equals_the_library_outcome(client, case):
    name, arguments = CALLS[case]
    assert capture_outcome(getattr(client, name), arguments) == capture_outcome(getattr(rd, name), arguments)


def test_client_has_a_method_for_every_operation():
    assert all(hasattr(rd.Client, name) for name in rd.OPERATIONS)


def test_readme_example_runs_through_the_client(client):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    namespace = {"client": client}
    exec(example.replace("rd.tune", "client.tune"), namespace)
    namespace["env"].reset(seed=0)
    state, reward, *_ = namespace["env"].step(0)
    assert state in (0, 8)
    assert reward == namespace["reward"].weights["0/0"]


def test_reply_with_named_features_has_payouts(client):
    features = {"names": [str(i) for i in range(16)], "matrix": np.eye(16)}
    remote_reply = client.design(**FROZEN_LAKE, policy="optimal", features=features)
    local_reply = rd.design(**FROZEN_LAKE, policy="optimal", features=features)
    assert rd.payouts_of(remote_reply) == rd.payouts_of(local_reply)


@pytest.mark.parametrize(("operation", "options"), [("design", {}), ("tune", SHORT_TRAINING | {"candidates": 2})])
def test_saved_reward_with_a_feature_function_works_in_the_wrapper(client, tmp_path, operation, options):
    def compute_features(state, action, next_state):
        return {"goal": next_state == 15, "hole": next_state in (5, 7, 11, 12), "step": 1}

    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    reply = getattr(client, operation)(env, "optimal", discount=0.9, features=compute_features, **options)
    reply.save(tmp_path / "reward.json")
    wrapped_env = rd.DesignedReward(env, tmp_path / "reward.json")
    state, _ = wrapped_env.reset(seed=0)
    for action in 1, 1, 2, 1, 2, 2:
        next_state, reward, *_ = wrapped_env.step(action)
        features = compute_features(state, action, next_state)
        assert reward == pytest.approx(sum(reply.weights[name] * value for name, value in features.items()))
        state = next_state
    assert state == 15


def test_interrupt_in_the_progress_callback_cancels_the_job(server, client):
    def raise_interrupt(progress):
        raise KeyboardInterrupt(progress.stage)

    with pytest.raises(KeyboardInterrupt, match=r"tune|solve|compare"):
        client.tune(**GRID, learner={"steps": 20_000_000}, progress=raise_interrupt)
    wait_until(lambda: not find_busy_workers(server), 20)
    with pytest.raises(rd.DeadlineExceeded):
        client.simulate(**ENDLESS_SIMULATION, time_limit=0.2)


@pytest.mark.service
def test_client_retries_while_the_server_is_busy_or_restarting(tmp_path):
    settings = {"workers": 1, "job_queue_size": 1, "api_keys": "right"}
    with ThreadPoolExecutor() as executor:
        with Server(tmp_path, **settings) as server:
            with pytest.raises(rd.ServiceError, match="key is wrong") as failure:
                rd.Client(server.url, "wrong’").design(**GRID)
            assert failure.value.code == "unauthorized"
            client = rd.Client(server.url, "right")
            futures = [executor.submit(client.simulate, **SLOW_SIMULATION, time_limit=100)]
            wait_until(lambda: '{lane="job"} 1' in server.fetch_metrics())
            for _ in range(2):
                futures.append(executor.submit(client.design, **GRID, time_limit=100))
                time.sleep(0.3)
            wait_until(lambda: '"status": 503' in server.read_log())
        with Server(tmp_path, port=server.port, **settings):
            assert [type(future.result(90)) for future in futures] == [rd.Simulation, rd.Design, rd.Design]


def test_wrong_url_fails_without_a_retry(server, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda delay: pytest.fail(f"the client retries after {delay} s"))
    expected_code_by_url = {f"http://127.0.0.1:{find_free_port()}": "unreachable", f"{server.url}/unknown": "not_found"}
    for url, expected_code in expected_code_by_url.items():
        with rd.Client(url) as client, pytest.raises(rd.ServiceError) as failure:
            client.design(**GRID)
        assert failure.value.code == expected_code
