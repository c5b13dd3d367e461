"""A reward by transition, by state-action pair and by state, for plots and tables."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.mdp.task import Task
from reward_designer.report.formatting import format_value
from reward_designer.report.layout import find_terminal_states
from reward_designer.report.tables import MAX_ROW_COUNT, Table, build_tables, build_transition_tables

MAX_ACTION_COLUMN_COUNT = 8
REWARD_FIGURE_TITLE = "What is paid where"


@dataclass(frozen=True, eq=False)
class RewardBreakdown:
    """The reward that `weights` define on `task`. `weights` is None for an infeasible request."""

    task: Task
    weights: Floats | None

    @cached_property
    def transition_rewards(self) -> Floats:
        """The reward of each transition, with shape (transitions,); empty without weights."""
        if self.weights is None:
            return np.zeros(0)
        return self.task.features.compute_payouts(self.weights)

    @cached_property
    def pair_rewards(self) -> Floats | None:
        """The expected reward, with shape (pairs,); None if the reward is a function of one state only."""
        features = self.task.features
        mdp = self.task.mdp
        if self.weights is None or not features.depend_on_action:
            return None
        if features.on == "transition" and (self._arrival_rewards[mdp.next_state] == self.transition_rewards).all():
            return None
        return mdp.compute_expectation(self.transition_rewards)

    @cached_property
    def _arrival_rewards(self) -> Floats:
        """The reward of one transition into each state, with shape (states,); NaN if there is none."""
        rewards = np.full(len(self.task.mdp.states), np.nan)
        rewards[self.task.mdp.next_state] = self.transition_rewards
        return rewards

    @cached_property
    def series(self) -> dict[str, Floats]:
        """Up to two arrays to plot, by title, each with shape (states,) and NaN for a state without a value.

        A reward that depends on the action has two: its maximum over the allowed and over the forbidden actions.
        """
        features = self.task.features
        mdp = self.task.mdp
        if self.weights is None:
            return {}
        if not features.depend_on_action:
            return {"reward" if features.on == "state" else "reward on arrival": features.matrix @ self.weights}
        if self.pair_rewards is None:
            return {"reward on arrival": self._arrival_rewards}
        pair_masks = {"the target's action": self.task.allowed, "the best-paid other action": ~self.task.allowed}
        series = {}
        for title, pair_mask in pair_masks.items():
            max_rewards = np.full(len(mdp.states), np.nan)
            np.fmax.at(max_rewards, mdp.pair_state[pair_mask], self.pair_rewards[pair_mask])
            if not np.isnan(max_rewards).all():
                series[title] = max_rewards
        return series

    def build_tables(self) -> list[Table]:
        """Build the table of states, and a table of transitions or of pairs if the first does not show every reward."""
        mdp = self.task.mdp
        tables = self._build_state_tables()
        if self.pair_rewards is None:
            return tables
        if not np.allclose(self.transition_rewards, self.pair_rewards[mdp.pair], rtol=1e-9, atol=0):
            nonzero_transitions = np.flatnonzero(self.transition_rewards)
            rows = mdp.build_rows(self.transition_rewards, nonzero_transitions[:MAX_ROW_COUNT])
            title = "Every transition that pays; the table above has their means"
            tables += build_transition_tables(title, "pays", rows, len(nonzero_transitions))
        elif len(mdp.actions) > MAX_ACTION_COLUMN_COUNT:
            cells = _format_column(self.pair_rewards)
            pair_rows = ([*mdp.get_pair_labels(pair), cell] for pair, cell in enumerate(cells))
            headings = ["state", "action", "pays"]
            tables += build_tables("Every state and action", headings, pair_rows, len(self.pair_rewards))
        return tables

    def _build_state_tables(self) -> list[Table]:
        """Build the table of each state's allowed actions and rewards, with a column per action or per series."""
        mdp = self.task.mdp
        if self.pair_rewards is not None and len(mdp.actions) <= MAX_ACTION_COLUMN_COUNT:
            action_rewards = np.full((len(mdp.actions), len(mdp.states)), np.nan)
            action_rewards[mdp.pair_action, mdp.pair_state] = self.pair_rewards
            headings = [f"action {format_value(action)} pays" for action in mdp.actions]
            columns = list(action_rewards)
        else:
            headings = list(self.series)
            columns = list(self.series.values())
        rows = zip(mdp.states, self._format_targets(), *map(_format_column, columns), strict=False)
        return build_tables("Every state", ["state", "target", *headings], rows, len(mdp.states), mdp.states, "states")

    def _format_targets(self) -> list[str]:
        """Return, for the first `MAX_ROW_COUNT` states, the allowed actions or the reason why there is no target."""
        mdp = self.task.mdp
        row_count = min(MAX_ROW_COUNT, len(mdp.states))
        has_forbidden_action = mdp.find_states_with(~self.task.allowed)
        is_terminal = find_terminal_states(mdp)
        pair_indptr = mdp.pair_indptr.tolist()
        pair_action = mdp.pair_action[: pair_indptr[row_count]].tolist()
        is_allowed = self.task.allowed.tolist()

        def format_target(state: int) -> str:
            if mdp.reachable[state] and has_forbidden_action[state]:
                pairs = range(pair_indptr[state], pair_indptr[state + 1])
                return ", ".join(str(mdp.actions[pair_action[pair]]) for pair in pairs if is_allowed[pair])
            if is_terminal[state]:
                return "(an end)"
            return "(any)" if mdp.reachable[state] else "(never reached)"

        return list(map(format_target, range(row_count)))


def _format_column(values: Floats) -> list[str]:
    """Format the first `MAX_ROW_COUNT` of `values` with five significant digits, and NaN as an empty cell."""
    return ["" if math.isnan(value) else f"{value + 0.0:.5g}" for value in values[:MAX_ROW_COUNT].tolist()]
