"""Seeded random tasks. A test selects them with a predicate, so that every case exercises its assertions."""

import os
from itertools import count

import numpy as np

from tests.support.oracle import Oracle, list_outcomes

FEATURE_DOMAINS = ["state", "next_state", "state_action", "transition"]


def get_seeds(default_count):
    """Return the seeds of a property test. The environment variable SEEDS overrides `default_count`."""
    return range(int(os.environ.get("SEEDS", default_count)))


def has_constraints(oracle):
    return oracle.forbidden.any()


def is_teachable(oracle):
    """Return whether some reward has the default min_gap at the objective discount."""
    return oracle.best_gap > 0.0101


def is_infeasible(oracle):
    """Return whether no reward has a positive gap."""
    return oracle.best_gap < 1e-10


def requires_lookahead(oracle):
    """Return whether a target of single actions is teachable, but by no reward that also holds at discount 0.001."""
    return has_constraints(oracle) and oracle.maximize_gap([0.001, oracle.discount])[0] < 0.01 and is_teachable(oracle)


def has_reference_choice(oracle):
    """Return whether the target admits several reference policies, but few enough to enumerate."""
    reference_count = np.prod(oracle.allowed[oracle.relevant_states].sum(axis=1), dtype=float)
    return has_constraints(oracle) and 1 < reference_count <= 256


def is_teachable_with_reference_choice(oracle):
    return has_reference_choice(oracle) and is_teachable(oracle)


def draw_task(seed, predicate=has_constraints, *, sets=False, flags=True, on=None, state_limit=None):
    """Sample requests until one satisfies `predicate`, and return it with its oracle.

    Args:
        seed: Determines the sequence of requests.
        predicate: A function of a request's `Oracle`.
        sets: Whether the target may allow several actions in a state.
        flags: Whether single transitions may terminate the episode, as in Gymnasium's tables.
        on: The feature domain; random by default.
        state_limit: An exclusive upper bound on the state count; by default 10 or 40.
    """
    for attempt in count():
        rng = np.random.default_rng([seed, attempt])
        mdp = _sample_mdp(rng, flags, state_limit or (10 if rng.random() < 0.75 else 40))
        request = {"mdp": mdp, "policy": _sample_target(rng, mdp, sets), "features": _sample_features(rng, mdp, on)}
        oracle = Oracle(request)
        if predicate(oracle):
            return request, oracle


def _sample_target(rng, mdp, has_action_sets):
    """Return the optimal policy of the original reward, or with probability 0.2 a random policy."""
    oracle = Oracle({"mdp": mdp, "policy": {}})
    if rng.random() < 0.8:
        policy = oracle.compute_optimal_policy(oracle.original_rewards, oracle.discount).tolist()
    else:
        policy = (rng.random(oracle.original_rewards.shape) * oracle.available).argmax(axis=1).tolist()
    nonterminal_states = np.flatnonzero(~oracle.terminal)
    if has_action_sets:
        for state in nonterminal_states:
            first, last = rng.choice(np.flatnonzero(oracle.available[state]), 2).tolist()
            action_set = list(dict.fromkeys([first, policy[state], last]))
            policy[state] = [None, action_set, policy[state], policy[state]][rng.integers(4)]
    if all(policy[state] in (None, [0, 1], [1, 0]) for state in nonterminal_states):
        policy[0] = 0  # otherwise the policy would be refused as a matrix of probabilities
    return policy


def _sample_features(rng, mdp, domain):
    """Return indicator features, or with probability 0.4 between 2 and 8 dense named features."""
    domain = domain or str(rng.choice(FEATURE_DOMAINS, p=[1 / 3, 1 / 3, 1 / 6, 1 / 6]))
    if rng.random() >= 0.4:
        return {"on": domain}
    if key_length := {"state_action": 2, "transition": 3}.get(domain):
        keys = sorted({tuple(row[:key_length]) for row in list_outcomes(mdp)})
    else:
        keys = [(state,) for state in mdp["states"]]
    names = [f"f{index}" for index in range(rng.integers(2, 9))]
    entries = [[*key, name, rng.uniform(-1, 1)] for key in keys for name in names]
    return {"on": domain, "names": names, "entries": entries}


def _sample_mdp(rng, has_termination_flags, state_limit):
    """Return a JSON model with 2 to 5 actions per state, and a reward for entering each state."""
    state_count = int(rng.integers(3, state_limit))
    successor_count = int(rng.integers(1, 4))
    nonterminal_count = state_count - int(rng.integers(0, 3))
    rewards = rng.integers(-2, 3, state_count) / 2 if rng.random() < 0.3 else rng.uniform(-1, 1, state_count)
    flag_probability = 0.2 if has_termination_flags and rng.random() < 0.3 else 0
    duplicate_probability = 0.3 if rng.random() < 0.3 else 0

    def sample_outcomes(state):
        probabilities = rng.dirichlet(np.ones(successor_count)).tolist()
        next_states = rng.choice(state_count, successor_count, replace=False).tolist()
        outcomes = []
        for probability, next_state in zip(probabilities, next_states, strict=True):
            terminated = next_state != state and rng.random() < flag_probability
            outcomes.append([probability, next_state, float(rewards[next_state]), terminated])
        return outcomes

    table = {}
    for state in range(nonterminal_count):
        actions = [sample_outcomes(state) for _ in range(rng.integers(2, 5))]
        if rng.random() < duplicate_probability:  # a duplicate action, with the same original reward or a lower one
            cost = float(rng.choice([0, 0.5]))
            outcomes = actions[rng.integers(len(actions))]
            actions.append([[*outcome, reward - cost, terminated] for *outcome, reward, terminated in outcomes])
        table[str(state)] = {str(action): outcomes for action, outcomes in enumerate(actions)}

    mdp = {
        "discount": float(rng.choice([0.5, 0.9, 0.95, 0.99, 0.999, 0.9999])),
        "terminal": list(range(nonterminal_count, state_count)),
        "states": list(range(state_count)),
    }
    if rng.random() < 0.3:
        mdp["start"] = [int(rng.integers(nonterminal_count))]
    if flag_probability:
        return mdp | {"gymnasium": table}
    return mdp | {"transitions": [row[:5] for row in list_outcomes({"gymnasium": table})]}


def build_narrow_violation_task(center, depth):
    """Return a task with one constraint, whose margin at the discount x is 0.01 - `depth` + (x - `center`)²."""
    transitions = [
        ["fork", "off", "end", 1, 0],
        ["fork", "on", "a", 1, 0.01 - depth + center**2],
        ["a", "on", "b", 1, -2 * center],
        ["b", "on", "end", 1, 1],
    ]
    mdp = {"discount": 0.95, "transitions": transitions, "terminal": ["end"]}
    return {"mdp": mdp, "policy": ["on", None, "on", "on"]}
