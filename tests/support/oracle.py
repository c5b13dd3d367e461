"""An independent oracle: dense arrays built directly from a request, policy iteration and a dense LP.

Nothing here imports the product. Shapes use S states, A actions and F features.
"""

import json
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

ROOT = Path(__file__).parents[2]
TIGHT_TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


def load_example(name):
    """Return the request in examples/`name`.json."""
    return json.loads((ROOT / "examples" / f"{name}.json").read_text())


def list_outcomes(mdp):
    """Return the rows [state, action, next_state, probability, reward, terminated] of a JSON model."""
    if "transitions" in mdp:
        return [[*row[:4], sum(row[4:]), False] for row in mdp["transitions"]]
    return [
        [int(state), int(action), next_state, probability, reward, terminated]
        for state, outcomes_by_action in mdp["gymnasium"].items()
        for action, outcomes in outcomes_by_action.items()
        for probability, next_state, reward, terminated in outcomes
    ]


class Oracle:
    """A request as dense arrays, with reference implementations of the product's results. Weights are in [-1, 1].

    Attributes:
        probabilities: Transition probabilities, (S, A, S); zero out of terminal states.
        continuation: The part of `probabilities` that does not terminate the episode, (S, A, S).
        original_rewards: Expected original reward, (S, A).
        available: Whether the action exists in the state, (S, A).
        allowed: Whether the target allows the action, (S, A).
        reachable: Whether the state is non-terminal and reachable from a start state, (S,).
        feature_count: The number of features, F.
        feature_names: The name of each weight, in order.
        has_named_features: False for indicator features.
    """

    def __init__(self, request):
        mdp = request["mdp"]
        rows = list_outcomes(mdp)
        self.discount = mdp["discount"]
        self.states = mdp.get("states") or _order_labels([label for row in rows for label in (row[0], row[2])])
        self.actions = _order_labels([row[1] for row in rows])
        self._state_index = {str(label): index for index, label in enumerate(self.states)}
        self._action_index = {str(label): index for index, label in enumerate(self.actions)}
        self.terminal = self._build_state_mask(mdp.get("terminal", []))
        self.probabilities = self._build_table([row[:4] for row in rows]) * ~self.terminal[:, None, None]
        self.continuation = (
            self._build_table([row[:4] for row in rows if not row[5]]) * (self.probabilities > 0) * ~self.terminal
        )
        self.original_rewards = self._build_table([[*row[:3], row[3] * row[4]] for row in rows]).sum(axis=2)
        self.available = self.probabilities.sum(axis=2) > 0

        start = mdp.get("start") or self.states
        if isinstance(start, dict):
            self._start_weights = np.array([start.get(str(state), 0) for state in self.states])
        else:
            self._start_weights = self._build_state_mask(start)
        self.reachable = self._find_reachable(self._start_weights > 0)
        self.allowed = self._read_policy(request["policy"])
        self._read_features(request.get("features", {}))

    def _build_table(self, rows):
        """Sum the rows [state, action, next_state, value] into an array of shape (S, A, S)."""
        table = np.zeros((len(self.states), len(self.actions), len(self.states)))
        for state, action, next_state, value in rows:
            index = self._state_index[str(state)], self._action_index[str(action)], self._state_index[str(next_state)]
            table[index] += value
        return table

    def _build_state_mask(self, labels):
        mask = np.zeros(len(self.states), dtype=bool)
        mask[[self._state_index[str(label)] for label in labels]] = True
        return mask

    def _find_reachable(self, sources):
        """Return the mask of the non-terminal states that are reachable from the mask `sources`."""
        while True:
            expanded = sources | (self.continuation[sources] > 0).any(axis=(0, 1))
            if expanded.sum() == sources.sum():
                return sources & ~self.terminal
            sources = expanded

    def _read_policy(self, policy):
        if policy == "optimal":
            q_values = self.compute_q_values(self.original_rewards, self.discount)
            return self.available & (q_values >= q_values.max(axis=1, keepdims=True) - 1e-9)
        if not isinstance(policy, dict):
            policy = dict(zip(self.states, policy, strict=True))
        allowed = self.available.copy()
        for label, choice in policy.items():
            state = self._state_index[str(label)]
            if choice is None or self.terminal[state]:
                continue
            actions = choice if isinstance(choice, list) else [choice]
            allowed[state] = False
            allowed[state, [self._action_index[str(action)] for action in actions]] = True
        return allowed

    def _list_feature_entries(self, features, domain):
        """Return the feature names, and the entries [*labels, name, value]."""
        if "matrix" in features:
            names = features["names"]
            entries = [
                [state, name, value]
                for state, row in zip(self.states, features["matrix"], strict=True)
                for name, value in zip(names, row, strict=True)
            ]
            return names, entries
        if "entries" in features:
            return features["names"], features["entries"]
        support = {"state_action": self.available, "transition": self.probabilities}.get(
            domain, np.ones(len(self.states))
        )
        axes = [self.states, self.actions, self.states]
        keys = [[axis[index] for axis, index in zip(axes, indices, strict=False)] for indices in np.argwhere(support)]
        names = ["/".join(map(str, key)) for key in keys]
        return names, [[*key, name, 1] for key, name in zip(keys, names, strict=True)]

    def _read_features(self, features):
        domain = features.get("on", "state")
        self.feature_names, entries = self._list_feature_entries(features, domain)
        self.has_named_features = "names" in features
        self.feature_count = len(self.feature_names)
        column_by_name = {name: column for column, name in enumerate(self.feature_names)}
        self._feature_magnitudes = np.zeros(self.feature_count)
        self._step_features = np.zeros((*self.available.shape, self.feature_count))
        self._terminal_features = np.zeros((len(self.states), self.feature_count))
        for *key, name, value in entries:
            state = self._state_index[str(key[0])]
            column = column_by_name[name]
            self._feature_magnitudes[column] = max(self._feature_magnitudes[column], abs(value))
            if domain == "state":
                self._step_features[state, :, column] += value
                self._terminal_features[state, column] += value
            elif domain == "next_state":
                self._step_features[:, :, column] += value * self.probabilities[:, :, state]
            else:
                action = self._action_index[str(key[1])]
                probability = (
                    self.probabilities[state, action, self._state_index[str(key[2])]] if domain == "transition" else 1
                )
                self._step_features[state, action, column] += value * probability

    @cached_property
    def _expected_terminal_features(self):
        return (self.probabilities - self.continuation) @ self._terminal_features

    def compute_features(self, discount):
        """Return each pair's features plus the discounted ones of the terminal states that it enters, (S, A, F)."""
        return self._step_features + discount * self._expected_terminal_features

    @cached_property
    def forbidden(self):
        """The mask of reachable actions that are neither allowed nor duplicates of an allowed action, (S, A)."""
        signatures = np.concatenate(
            [self.probabilities, self.continuation, self._step_features, self.original_rewards[:, :, None]], axis=2
        )
        is_duplicate = np.abs(signatures[:, :, None] - signatures[:, None]).max(axis=3) < 1e-13
        return self.available & self.reachable[:, None] & ~(is_duplicate & self.allowed[:, None]).any(axis=2)

    def evaluate_policy(self, policy, reward, discount):
        """Return the state values of `policy`, an action index per state, for a `reward` of (S, A) or (S, A, F)."""
        states = np.arange(len(self.states))
        policy_reward = (reward[states, policy].T * ~self.terminal).T
        return np.linalg.solve(np.eye(len(states)) - discount * self.continuation[states, policy], policy_reward)

    def compute_q_values(self, reward, discount):
        """Return the optimal Q-values, (S, A), by policy iteration. An unavailable action has -inf."""
        values = np.zeros(len(self.states))
        for _ in range(500):
            q_values = np.where(self.available, reward + discount * (self.continuation @ values), -np.inf)
            backup = np.where(self.terminal, 0, q_values.max(axis=1))
            if np.abs(backup - values).max() <= 1e-14 * np.abs(backup).max():
                return q_values
            values = self.evaluate_policy(q_values.argmax(axis=1), reward, discount)
        raise AssertionError(f"policy iteration did not converge in 500 iterations at discount={discount}")

    def compute_optimal_policy(self, reward, discount):
        """Return an optimal action index for each state."""
        return self.compute_q_values(reward, discount).argmax(axis=1)

    def compute_state_gaps(self, reward, discount):
        """Return, by index of a constrained state, the best allowed Q-value minus the best forbidden one."""
        q_values = self.compute_q_values(reward, discount)
        states = np.flatnonzero(self.forbidden.any(axis=1))
        best_allowed = np.where(self.allowed, q_values, -np.inf).max(axis=1)[states]
        best_forbidden = np.where(self.forbidden, q_values, -np.inf).max(axis=1)[states]
        return dict(zip(states.tolist(), (best_allowed - best_forbidden).tolist(), strict=True))

    def _compute_gap(self, reward, discount):
        return min(self.compute_state_gaps(reward, discount).values())

    def compute_gaps(self, weights, discounts):
        """Return the action gap of `weights` at each of the `discounts`."""
        step_reward = self._step_features @ weights
        terminal_reward = self._expected_terminal_features @ weights
        gaps = [self._compute_gap(step_reward + discount * terminal_reward, discount) for discount in discounts]
        return np.array(gaps)

    def compute_expected_rewards(self, payouts):
        """Return the expected reward, (S, A), of the rows [state, action, next_state, reward]."""
        return (self._build_table(payouts) * self.probabilities).sum(axis=2)

    def compute_payout_gaps(self, payouts, discounts):
        """Return the action gap of the rows `payouts` at each of the `discounts`."""
        reward = self.compute_expected_rewards(payouts)
        return np.array([self._compute_gap(reward, discount) for discount in discounts])

    def compute_return(self, policy):
        """Return the original return of `policy`, an action index per state, from the start distribution."""
        start_weights = self._start_weights * ~self.terminal
        return self.evaluate_policy(policy, self.original_rewards, self.discount) @ start_weights / start_weights.sum()

    @cached_property
    def optimal_return(self):
        """The maximum original return from the start distribution."""
        return self.compute_return(self.compute_optimal_policy(self.original_rewards, self.discount))

    def compute_return_lost(self, payouts, discount):
        """Return the largest loss of original return, by enumerating the optimal policies of `payouts`."""
        q_values = self.compute_q_values(self.compute_expected_rewards(payouts), discount)
        is_optimal = q_values >= q_values.max(axis=1, keepdims=True) - 1e-11
        return self.optimal_return - min(map(self.compute_return, _enumerate_policies(is_optimal, self.reachable)))

    def build_discount_grid(self, low, count, high=None):
        """Return `count` evenly spaced discounts in [low, high], and `count` more that are denser toward `high`."""
        high = high or self.discount
        return np.union1d(np.linspace(low, high, count), 1 - np.geomspace(1 - low, 1 - high, count))

    def compute_feature_expectations(self, discount):
        """Return the target's discounted feature sums from each state, (S, F)."""
        expectations = self.evaluate_policy(self.allowed.argmax(axis=1), self.compute_features(discount), discount)
        return np.where(self.terminal[:, None], self._terminal_features, expectations)

    @cached_property
    def relevant_states(self):
        """The mask of the states that have a constraint, or are reachable from one that has."""
        return self._find_reachable(self.forbidden.any(axis=1))

    @cached_property
    def references(self):
        """All deterministic policies within the target that differ on `relevant_states`."""
        return _enumerate_policies(self.allowed, self.relevant_states)

    def _compute_margin_rows(self, discounts, reference):
        """Return the rows of V(s) - Q(s, a) under `reference`, by discount and then by alternative action.

        Returns:
            The coefficients of the weights, (row count, F), and whether each row's action is forbidden.
        """
        if reference is None:
            reference = self.allowed.argmax(axis=1)
        is_alternative = np.arange(len(self.actions)) != reference[:, None]
        states, actions = np.nonzero(self.available & self.relevant_states[:, None] & is_alternative)
        discounts = np.reshape(discounts, (-1, 1, 1))  # the leading axis of each array below

        def select_features(*pairs):
            return self._step_features[pairs] + discounts * self._expected_terminal_features[pairs]

        reference_pairs = np.arange(len(self.states)), reference
        bellman_matrices = np.eye(len(self.states)) - discounts * self.continuation[reference_pairs]
        expectations = np.linalg.solve(bellman_matrices, select_features(*reference_pairs) * ~self.terminal[:, None])
        q_features = select_features(states, actions) + discounts * (self.continuation[states, actions] @ expectations)
        rows = expectations[:, states] - q_features
        return rows.reshape(-1, self.feature_count), np.tile(self.forbidden[states, actions], len(discounts))

    def maximize_gap(self, discounts, reference=None):
        """Return the maximum gap over `discounts` under the `reference` policy, and its weights."""
        return maximize_gap(*self._compute_margin_rows(discounts, reference))

    def compute_change_costs(self, original):
        """Return the coefficients of a repair's L1 distance: 1, or for named features the relative change."""
        if not self.has_named_features:
            return np.ones(self.feature_count)
        term_sizes = abs(original) * self._feature_magnitudes
        return self._feature_magnitudes / np.maximum(term_sizes, 1e-3 * np.median(term_sizes))

    def minimize_distance(self, original, discounts, reference=None, gap=0.01):
        """Return the minimum distance from the weights `original` to weights with `gap`; inf if there are none."""
        rows, is_forbidden = self._compute_margin_rows(discounts, reference)
        max_changes = np.array([1 - original, 1 + original])  # increases, then decreases
        if self.has_named_features:  # each weight keeps its sign
            max_changes = np.where([original < 0, original > 0], abs(original), max_changes)
        result = linprog(
            np.tile(self.compute_change_costs(original), 2),
            np.hstack([-rows, rows]),
            rows @ original - gap * is_forbidden,
            bounds=[(0, max_change) for max_change in max_changes.ravel()],
            options=TIGHT_TOLERANCES,
        )
        return result.fun if result.success else np.inf

    @cached_property
    def best_gap(self):
        """The maximum gap of any reward at the objective discount; NaN if no action is forbidden."""
        if not self.forbidden.any():
            return np.nan
        return max(self.maximize_gap([self.discount], reference)[0] for reference in self.references)

    def _build_refining_grids(self, low):
        """Return ever finer grids on [low, discount]. The coarse ones reject most references cheaply."""
        if low == self.discount:
            return [[low]]
        return [[low, self.discount], self.build_discount_grid(low, 12), self.build_discount_grid(low, 150)]

    def can_reach_gap(self, gap, low):
        """Return whether some reward has `gap` on a fine grid of discounts from `low` up."""
        grids = self._build_refining_grids(low)
        return any(all(self.maximize_gap(grid, reference)[0] >= gap for grid in grids) for reference in self.references)

    def has_repair_within(self, distance, original, low, gap=0.01):
        """Return whether some reward within `distance` of `original` has `gap` on a fine grid from `low` up."""
        grids = self._build_refining_grids(low)
        return any(
            all(self.minimize_distance(original, grid, reference, gap) <= distance for grid in grids)
            for reference in self.references
        )


def maximize_gap(rows, is_forbidden):
    """Maximize δ subject to `rows` @ w >= δ * `is_forbidden` and -1 <= w <= 1. Return δ and w."""
    feature_count = rows.shape[1]
    program = {
        "c": np.append(np.zeros(feature_count), -1),
        "A_ub": np.column_stack([-rows, is_forbidden]),
        "b_ub": np.zeros(len(rows)),
        "bounds": [(-1, 1)] * feature_count + [(None, None)],
    }
    result = linprog(**program, options=TIGHT_TOLERANCES | {"presolve": False})
    if not result.success:
        result = linprog(**program)
    return -result.fun, result.x[:-1]


def _enumerate_policies(action_mask, state_mask):
    """Return every policy within `action_mask`. States outside `state_mask` take only their first such action."""
    choices = [
        np.flatnonzero(row) if is_enumerated else [row.argmax()]
        for row, is_enumerated in zip(action_mask, state_mask, strict=True)
    ]
    return list(map(np.array, product(*choices)))


def _order_labels(labels):
    """Return the distinct labels: sorted if all are integers, and otherwise in order of appearance."""
    distinct = list(dict.fromkeys(labels))
    return sorted(distinct) if all(isinstance(label, int) for label in distinct) else distinct
