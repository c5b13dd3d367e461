"""`convert`: policy functions, vector environments and options for several models."""

import gymnasium
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import reward_designer as rd
from benchmarks.families import build_chain
from tests.support.small_models import convert_to_json


def test_policy_function_is_evaluated():
    request = build_chain(4)
    expected = [["right"]] * 3 + [None]
    assert rd.convert(request["mdp"], policy=lambda state: "right").policy == expected
    assert rd.convert(request | {"policy": lambda state: "right"}).policy == expected
    converted = convert_to_json({"models": [{"mdp": request["mdp"]}] * 2, "policy": lambda state: "right"})
    assert [model["policy"] for model in converted["models"]] == [expected] * 2


def test_terminal_option_inconsistent_across_models_is_refused(command, tmp_path):
    shared_rows = "state,action,next_state,probability,reward\n0,a,1,1,1\n0,b,2,1,0\n"
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    paths[0].write_text(shared_rows + "1,a,2,1,0\n")
    paths[1].write_text(shared_rows + "2,a,1,1,0\n")
    message = "state 1 has transitions in model 0 and none in another"
    with pytest.raises(rd.InvalidInput, match=message):
        rd.convert(paths, discount=0.9, terminal=[1, 2])
    with pytest.raises(rd.InvalidInput, match=message):
        rd.design(paths, "optimal", discount=0.9, terminal=[1, 2])
    assert "none in another" in command("design", *paths, "--discount", 0.9, "--terminal", 1, 2).stderr


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_environment_converts_like_single_environment(mode):
    envs = gymnasium.make_vec("FrozenLake-v1", 2, mode)
    assert rd.convert(envs, discount=0.95) == rd.convert(rd.load("FrozenLake-v1", discount=0.95))
    envs.close()


def test_vector_of_different_environments_is_refused():
    envs = gymnasium.vector.SyncVectorEnv([FrozenLakeEnv, lambda: FrozenLakeEnv(is_slippery=False)])
    with pytest.raises(rd.InvalidInput, match="pass them as a list"):
        rd.load(envs, discount=0.95)


def test_environment_with_one_based_states_and_scalar_shape():
    class OneBasedLine(gymnasium.Env):
        def __init__(self):
            self.observation_space = gymnasium.spaces.Discrete(3, start=1)
            self.shape = 3
            self.P = {state: {0: [(1.0, min(state + 1, 3), 0, state > 1)]} for state in (1, 2, 3)}
            self.initial_state_distrib = [0, 1, 0]

    assert rd.convert(OneBasedLine(), discount=0.9).mdp["start"] == {"2": 1}
