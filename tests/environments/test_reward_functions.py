"""Property test: the wrapper's rewards equal the audit's payouts, in single and vector environments."""

import json
from functools import cache, partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import reward_designer as rd
from tests.support.environments import GOAL, OBSERVATIONS, Line, compute_next_cell, make_vector
from tests.support.random_tasks import FEATURE_DOMAINS, get_seeds

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

MODES = [("single", None), *((kind, mode) for kind in ("sync", "async") for mode in AutoresetMode)]
ENVIRONMENT_COUNT = 2
STEP_COUNT = 60
TIME_LIMIT = 9


class RecordTransition(gymnasium.Wrapper):
    """A wrapper that puts the true (state, action, next_state) into `info`, whatever the observation."""

    def __init__(self, env, attribute):
        super().__init__(env)
        self.attribute = attribute

    def step(self, action):
        state = int(getattr(self.unwrapped, self.attribute))
        *result, _ = self.env.step(action)
        return *result, {"transition": (state, int(action), int(getattr(self.unwrapped, self.attribute)))}


def run_single(env, rng):
    env.reset(seed=0)
    for action in rng.integers(env.action_space.n, size=STEP_COUNT):
        _, reward, terminated, truncated, info = env.step(action)
        yield info["transition"], reward
        if terminated or truncated:
            env.reset()


def run_vector(envs, mode, rng):
    """Yield each step's transition and reward. A step that only resets has the transition None."""
    envs.reset(seed=0)
    for actions in rng.integers(envs.single_action_space.n, size=(STEP_COUNT // 2, ENVIRONMENT_COUNT)):
        _, rewards, terminated, truncated, info = envs.step(actions)
        is_done = terminated | truncated
        for index, reward in enumerate(rewards):
            source = info["final_info"] if mode == AutoresetMode.SAME_STEP and is_done[index] else info
            yield source.get("transition", [None] * ENVIRONMENT_COUNT)[index], reward
        if mode == AutoresetMode.DISABLED and is_done.any():
            envs.reset(options={"reset_mask": is_done})


def assert_wrapper_rewards(make_env, kind, mode, cases, seed, **vector_options):
    """Assert the rewards of random steps. `cases` maps names to (wrapper arguments, expected reward by transition)."""
    env = make_env() if kind == "single" else make_vector([make_env] * ENVIRONMENT_COUNT, kind, mode, **vector_options)
    try:
        for name, (arguments, expected) in cases.items():
            wrapped = rd.DesignedReward(env, **arguments)
            rng = np.random.default_rng(seed)
            steps = list(run_single(wrapped, rng) if kind == "single" else run_vector(wrapped, mode, rng))
            expected_rewards = [expected[transition] if transition else 0 for transition, _ in steps]
            assert [reward for _, reward in steps] == pytest.approx(expected_rewards, rel=1e-12, abs=1e-14), name
            assert any(expected_rewards), name
    finally:
        env.close()


def get_audited_payouts(mdp, reward, features=None):
    """Return the audit's payouts by transition."""
    audit = rd.audit(mdp, "optimal", reward=reward, features=features)
    return {tuple(row[:3]): row[3] for row in rd.payouts_of(audit)}


def make_lake():
    lake = gymnasium.make("FrozenLake-v1", desc=["SFF", "FFH", "FFG"], max_episode_steps=TIME_LIMIT)
    return RecordTransition(lake, "s")


def compute_lake_features(state, action, next_state):
    return {"step": 1, "goal": next_state == 8, "hole": next_state == 5, "index": state * action / 10}


def write_forms(name, reply, directory):
    """Return every form of a reply, by name."""
    path = directory / f"{name}.json"
    reply.save(path)
    csv_path = directory / f"{name}.csv"
    csv_path.write_text(rd.to_csv(reply, payouts=True))
    forms = {
        "reply": reply,
        "JSON": json.loads(reply.model_dump_json()),
        "file": path,
        "loaded": rd.load_reward(path),
        "payout rows": rd.payouts_of(reply),
        "CSV": csv_path,
    }
    return {f"{name}: {form}": reward for form, reward in forms.items()}


@pytest.fixture(scope="module", params=get_seeds(1))
def lake_cases(request, tmp_path_factory):
    """Return a case with random weights for every reward form and feature domain."""
    rng = np.random.default_rng(request.param)
    directory = tmp_path_factory.mktemp("rewards")
    mdp = rd.load(make_lake().unwrapped, discount=0.9)
    transitions = list(get_audited_payouts(mdp, "own"))
    cases = {}

    def add_cases(forms, features=None, expected=None):
        for name, reward in forms.items():
            audited = get_audited_payouts(mdp, reward, features)
            if expected:
                assert audited == pytest.approx(expected, abs=1e-12), name
            cases[name] = {"reward": reward, "features": features if callable(features) else None}, audited

    for on in FEATURE_DOMAINS:
        key_slice = {"state_action": slice(2), "transition": slice(3)}.get(on, slice(2, 3))
        keys = sorted({transition[key_slice] for transition in transitions})
        values = dict(zip(keys, rng.uniform(1, 2, len(keys)).tolist(), strict=True))
        # With no forbidden action, the design is the reward that it is closest to.
        design = partial(rd.design, mdp, lambda state: None)
        expected = {transition: values[transition[key_slice]] for transition in transitions}
        rows = [[*key, value] for key, value in values.items()]
        weights = {"/".join(map(str, key)): value for key, value in values.items()}
        indicator_reply = design(features={"on": on}, closest_to=weights, bounds=[-9, 9])
        add_cases(write_forms(on, indicator_reply, directory), expected=expected)

        named = {"on": on, "names": ["value"], "entries": [[*key, "value", value / 2] for key, value in values.items()]}
        named_reply = design(features=named, closest_to=[2], bounds=[-9, 9], include=["payouts"])
        add_cases(write_forms(f"named {on}", named_reply, directory), named, expected)
        add_cases({f"named {on}: without features": named_reply}, expected=expected)

        headings = {1: "state", 2: "state,action", 3: "state,action,next_state"}[len(keys[0])]
        lines = [f"{headings},reward", *(",".join(map(str, row)) for row in rows)]
        csv_path = directory / f"rows {on}.csv"
        csv_path.write_text("\n".join(lines))
        forms = {"rows": rows, "array": np.array(rows), "CSV rows": csv_path}
        add_cases({f"{on}: {form}": reward for form, reward in forms.items()}, expected=expected)
        sparse = {
            transition: value if transition[key_slice] in keys[:3] else 0 for transition, value in expected.items()
        }
        add_cases({f"{on}: sparse rows": rows[:3]}, expected=sparse)

    shaped = rd.shape(mdp, "optimal", potential=rng.uniform(-1, 1, 9).tolist())
    add_cases(write_forms("shaped", shaped, directory))

    weights = dict(zip(compute_lake_features(0, 0, 0), rng.uniform(-1, 1, 4).tolist(), strict=True))
    reply = design(features=compute_lake_features, closest_to=weights, include=["payouts"])
    expected = {
        transition: np.dot(reply.reward, list(compute_lake_features(*transition).values()))
        for transition in transitions
    }
    csv_path = directory / "weights.csv"
    csv_path.write_text(rd.to_csv(reply))
    forms = write_forms("function", reply, directory)
    add_cases(forms, expected=expected)
    forms = {f"{name}, with features": form for name, form in forms.items() if not name.endswith(("rows", "CSV"))}
    add_cases(forms | {"weights": weights, "weights CSV": csv_path}, compute_lake_features, expected)
    return cases


@pytest.mark.parametrize(("kind", "mode"), MODES)
def test_wrapper_matches_audit_for_every_reward_form(lake_cases, kind, mode):
    assert_wrapper_rewards(make_lake, kind, mode, lake_cases, seed=0)


def make_line(observation_name):
    return RecordTransition(gymnasium.wrappers.TimeLimit(Line(observation_name), TIME_LIMIT), "cell")


def compute_text_features(state, action, next_state):
    """Return features that change with any digit, key order or type in the states."""
    return {"action": action, "text": sum(i * ord(char) for i, char in enumerate(repr((state, next_state)))) / 1e5}


def get_observation_text(env, observation):
    return repr(observation)


@cache
def build_line_cases(observation_name):
    cases = {}
    variants = {
        "exact": (None, None, {"on": "state"}),
        "estimated": (None, 2, {"on": "state_action"}),
        "state function": (get_observation_text, None, {"on": "transition"}),
        "feature function": (None, None, compute_text_features),
    }
    rng = np.random.default_rng(0)
    for name, (state, samples, features) in variants.items():
        mdp = rd.explore(Line(observation_name), state, discount=0.9, samples=samples, seed=0, starts=1)
        weights = rng.uniform(0.1, 1, len(rd.design(mdp, lambda state: None, features=features).reward)).tolist()
        reply = rd.design(mdp, lambda state: None, features=features, closest_to=weights, include=["payouts"])
        function = features if callable(features) else None
        for form, reward in {"reply": reply, "JSON": json.loads(reply.model_dump_json())}.items():
            audited = get_audited_payouts(mdp, reward, function)
            labels = [mdp.states[mdp.start.argmax()]]
            for _ in range(GOAL):
                labels += [next_label for label, action, next_label in audited if (label, action) == (labels[-1], 1)]
            transitions = [(cell, action, compute_next_cell(cell, action)) for cell in range(GOAL) for action in (0, 1)]
            expected = {
                (cell, action, next_cell): audited[labels[cell], action, labels[next_cell]]
                for cell, action, next_cell in transitions
            }
            cases[f"{name}: {form}"] = {"reward": reward, "state": state, "features": function}, expected
    return cases


@pytest.mark.parametrize(("kind", "mode"), MODES)
@pytest.mark.parametrize("observation_name", OBSERVATIONS)
def test_wrapper_matches_audit_for_every_observation_space(observation_name, kind, mode):
    # Gymnasium's shared memory rejects these spaces, or returns stale observations of them.
    shared_memory = observation_name not in ("sequence", "graph", "text", "one_of")
    for seed in get_seeds(1):
        cases = build_line_cases(observation_name)
        assert_wrapper_rewards(
            partial(make_line, observation_name), kind, mode, cases, seed, shared_memory=shared_memory
        )
