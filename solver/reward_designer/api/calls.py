"""The operations as Python calls, run here or by a `Client`. Their arguments are the keys of their requests."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Literal, cast

from reward_designer.api.reading import build_request
from reward_designer.errors import build_input_error, suggest_spelling
from reward_designer.schema.arguments import (
    AnyFeatures,
    AnyLearner,
    AnyPolicy,
    AnyReward,
    Bounds,
    File,
    Frame,
    OnProgress,
    Source,
    Sources,
    Values,
)
from reward_designer.schema.replies import Audit, Design, Frontier, Reply, Shaped, Simulation, Tuned
from reward_designer.schema.requests import Layout


def _reject_unknown_keys[Function: Callable[..., Any]](function: Function) -> Function:
    """Make an unknown keyword argument, as in `design(**request)`, an `InvalidInput` rather than a `TypeError`."""
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def call_with_known_keys(*arguments: Any, **keys: Any) -> Any:
        for key in keys.keys() - parameters.keys():
            raise build_input_error(key[:60], f"unknown key{suggest_spelling(key, parameters)}")
        return function(*arguments, **keys)

    return cast(Function, call_with_known_keys)


def _collect_request(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the request for a call's `locals()`."""
    return build_request({key: value for key, value in arguments.items() if key not in ("self", "progress")})


class Calls(ABC):
    """The signatures of the operations. A subclass decides where they run."""

    @abstractmethod
    def _perform(self, name: str, request: dict[str, Any], progress: OnProgress | None) -> Reply: ...

    @_reject_unknown_keys
    def tune(
        self,
        mdp: Sources | None = None,
        policy: AnyPolicy | None = None,
        *,
        features: AnyFeatures | None = None,
        learner: AnyLearner | None = None,
        objective: Literal["regret", "mistakes"] | None = None,
        candidates: int | None = None,
        bounds: Bounds | None = None,
        signs: Mapping[Any, int] | None = None,
        safe_up_to: float | None = None,
        subjective_discount: float | None = None,
        tolerance: float | None = None,
        closest_to: AnyReward | None = None,
        max_nonzero: int | None = None,
        max_return_lost: float | None = None,
        include: Sequence[str] | None = None,
        models: Sequence[Source] | None = None,
        min_gap: float | None = None,
        time_limit: float | None = None,
        discount: float | None = None,
        terminal: Values | None = None,
        start: Values | None = None,
        layout: Layout | None = None,
        own_reward: AnyReward | None = None,
        progress: OnProgress | None = None,
    ) -> Tuned:
        """Find the proven reward that a learner does best on: the one to train on.

        Args:
            mdp: The model: an `Mdp`, a file, a DataFrame, a Gymnasium environment or id, or its JSON. A list is
                `models`.
            policy: "optimal" under the model's own reward; "observed" in its log; or by state an action, a list of
                allowed ones or None for any, as a list, a dict, a function or a file.
            features: By default one per state or pair, whichever is learned faster; a
                file; or a function of (state, action, next_state) that gives numbers by name.
            learner: A `Learner` or its keys, such as {"alpha": 0.1, "epsilon": 0.1, "steps": 20_000, "runs": 30}.
            objective: What to minimize: "regret" (the default), or "mistakes", the forbidden greedy actions.
            candidates: Try at most this many rewards.
            bounds: [lower, upper] for every weight, or by feature name. The default is [-1, 1].
            signs: 1 or -1 by feature name: the weight is at least, or at most, 0.
            safe_up_to: Hold the gap up to this discount. The default is 0.999, where any reward holds that far.
            subjective_discount: Prove the gap from this discount up, instead of searching for the lowest.
            tolerance: How far above the lowest discount the answer may lie: 1e-4, or 0.01 above 1,000 states.
            closest_to: Repair this reward, or "own", with the smallest change. The default bounds then contain it, and
                named features keep their signs.
            max_nonzero: At most this many weights are not zero.
            max_return_lost: With "optimal": allow any policy that loses at most this much own return.
            include: Any of "payouts", "holds_up_to" and "feature_expectations", for the reply to have.
            models: In place of `mdp`: several, each alone or as a dict with its `mdp`, `policy` and `features`.
            min_gap: The minimum action gap. The default is 0.01.
            time_limit: The time budget in seconds, by default 60. The search ends sooner if it stops improving.
            discount: The objective discount, which an environment or a table does not have.
            terminal: The terminal states, as in `load`.
            start: The start states, as in `load`.
            layout: The order of an array's axes, as in `load`.
            own_reward: The model's own reward, as in `load`.
            progress: A callback for each `Progress`, such as `print`.

        Returns:
            A design, with a `comparison` to the model's own reward. Give it to `DesignedReward`, or `save` it.

        Raises:
            GapTooSmall, NoRewardExists: With the cause, and where there is one a `remedy`.

        Example:
            >>> reward = rd.tune("FrozenLake-v1", "optimal", discount=0.95, candidates=20)
            >>> reward.comparison.regret["tuned"].mean < reward.comparison.regret["own"].mean
            True
        """
        return cast(Tuned, self._perform("tune", _collect_request(locals()), progress))

    @_reject_unknown_keys
    def design(
        self,
        mdp: Sources | None = None,
        policy: AnyPolicy | None = None,
        *,
        features: AnyFeatures | None = None,
        bounds: Bounds | None = None,
        signs: Mapping[Any, int] | None = None,
        safe_up_to: float | None = None,
        subjective_discount: float | None = None,
        tolerance: float | None = None,
        closest_to: AnyReward | None = None,
        max_nonzero: int | None = None,
        max_return_lost: float | None = None,
        include: Sequence[str] | None = None,
        models: Sequence[Source] | None = None,
        min_gap: float | None = None,
        time_limit: float | None = None,
        discount: float | None = None,
        terminal: Values | None = None,
        start: Values | None = None,
        layout: Layout | None = None,
        own_reward: AnyReward | None = None,
        progress: OnProgress | None = None,
    ) -> Design:
        """Find the reward with the largest action gap, at the lowest subjective discount or a given one.

        Args:
            mdp: The model: an `Mdp`, a file, a DataFrame, a Gymnasium environment or id, or its JSON. A list is
                `models`.
            policy: "optimal" under the model's own reward; "observed" in its log; or by state an action, a list of
                allowed ones or None for any, as a list, a dict, a function or a file.
            features: By default one per state; {"on": "state_action"} for one per pair; a file; or a
                function of (state, action, next_state) that gives numbers by name.
            bounds: [lower, upper] for every weight, or by feature name. The default is [-1, 1].
            signs: 1 or -1 by feature name: the weight is at least, or at most, 0.
            safe_up_to: Hold the gap up to this discount. The default is the objective one.
            subjective_discount: Prove the gap from this discount up, instead of searching for the lowest.
            tolerance: How far above the lowest discount the answer may lie: 1e-4, or 0.01 above 1,000 states.
            closest_to: Repair this reward, or "own", with the smallest change. The default bounds then contain it, and
                named features keep their signs.
            max_nonzero: At most this many weights are not zero.
            max_return_lost: With "optimal": allow any policy that loses at most this much own return.
            include: Any of "payouts", "holds_up_to" and "feature_expectations", for the reply to have.
            models: In place of `mdp`: several, each alone or as a dict with its `mdp`, `policy` and `features`.
            min_gap: The minimum action gap. The default is 0.01.
            time_limit: Seconds, after which `DeadlineExceeded` is raised.
            discount: The objective discount, which an environment or a table does not have.
            terminal: The terminal states, as in `load`.
            start: The start states, as in `load`.
            layout: The order of an array's axes, as in `load`.
            own_reward: The model's own reward, as in `load`.
            progress: A callback for each `Progress`, such as `print`.

        Returns:
            The `weights`, proven to keep `action_gap` from `subjective_discount` up to `safe_up_to`.

        Raises:
            GapTooSmall, NoRewardExists: With the cause, and where there is one a `remedy`.

        Example:
            >>> reward = rd.design("FrozenLake-v1", "optimal", discount=0.95)
            >>> len(reward.weights), reward.action_gap >= 0.01
            (16, True)
        """
        return cast(Design, self._perform("design", _collect_request(locals()), progress))

    @_reject_unknown_keys
    def audit(
        self,
        mdp: Sources | None = None,
        policy: AnyPolicy | None = None,
        *,
        features: AnyFeatures | None = None,
        reward: AnyReward | None = None,
        max_return_lost: float | None = None,
        subjective_discount: float | None = None,
        models: Sequence[Source] | None = None,
        min_gap: float | None = None,
        time_limit: float | None = None,
        discount: float | None = None,
        terminal: Values | None = None,
        start: Values | None = None,
        layout: Layout | None = None,
        own_reward: AnyReward | None = None,
        progress: OnProgress | None = None,
    ) -> Audit:
        """Judge whether a reward teaches the policy.

        Args:
            mdp: The model: an `Mdp`, a file, a DataFrame, a Gymnasium environment or id, or its JSON. A list is
                `models`.
            policy: "optimal" under the model's own reward; "observed" in its log; or by state an action, a list of
                allowed ones or None for any, as a list, a dict, a function or a file.
            features: By default one per state; {"on": "state_action"} for one per pair; a file; or a
                function of (state, action, next_state) that gives numbers by name.
            reward: A reply, weights, rows that end in a reward, or a file of these. The default is the model's own.
            max_return_lost: With "optimal": the reward is correct if it loses at most this much own return.
            subjective_discount: Also prove the minimum gap from this discount up.
            models: In place of `mdp`: several, each alone or as a dict with its `mdp`, `policy` and `features`.
            min_gap: The minimum action gap of a correct reward. By default any gap above 0 is correct.
            time_limit: Seconds, after which `DeadlineExceeded` is raised.
            discount: The objective discount, which an environment or a table does not have.
            terminal: The terminal states, as in `load`.
            start: The start states, as in `load`.
            layout: The order of an array's axes, as in `load`.
            own_reward: The model's own reward, as in `load`.
            progress: A callback for each `Progress`, such as `print`.

        Returns:
            Whether it is `correct`; and if not, its `wrong_states`, its `loops` and the `return_lost`.

        Example:
            >>> rd.audit("FrozenLake-v1", "optimal", discount=0.95, reward={15: 1, 14: 1}).correct
            False
        """
        return cast(Audit, self._perform("audit", _collect_request(locals()), progress))

    @_reject_unknown_keys
    def shape(
        self,
        mdp: Sources | None = None,
        policy: AnyPolicy | None = None,
        *,
        features: AnyFeatures | None = None,
        reward: AnyReward | None = None,
        potential: Values | File | Frame | None = None,
        goal: Values | None = None,
        scale: float | None = None,
        bonus: AnyReward | None = None,
        subjective_discount: float | None = None,
        models: Sequence[Source] | None = None,
        min_gap: float | None = None,
        time_limit: float | None = None,
        discount: float | None = None,
        terminal: Values | None = None,
        start: Values | None = None,
        layout: Layout | None = None,
        own_reward: AnyReward | None = None,
        progress: OnProgress | None = None,
    ) -> Shaped:
        """Add potential-based shaping to a reward, or test whether a bonus is such shaping.

        Args:
            mdp: The model: an `Mdp`, a file, a DataFrame, a Gymnasium environment or id, or its JSON. A list is
                `models`.
            policy: "optimal" under the model's own reward; "observed" in its log; or by state an action, a list of
                allowed ones or None for any, as a list, a dict, a function or a file.
            features: By default one per state; {"on": "state_action"} for one per pair; a file; or a
                function of (state, action, next_state) that gives numbers by name.
            reward: A reply, weights, rows that end in a reward, or a file of these. The default is the model's own.
            potential: Values by state; "distance", which rises toward the goal; or "optimal".
            goal: The states for "distance". The default is the terminal states with the highest reward.
            scale: Multiplies the potential or the bonus. The default is 1.
            bonus: In place of `potential`: a bonus to add and to test, in any form of `reward`.
            subjective_discount: Also prove the minimum gap from this discount up.
            models: In place of `mdp`: several, each alone or as a dict with its `mdp`, `policy` and `features`.
            min_gap: The minimum action gap. The default is 0.01.
            time_limit: Seconds, after which `DeadlineExceeded` is raised.
            discount: The objective discount, which an environment or a table does not have.
            terminal: The terminal states, as in `load`.
            start: The start states, as in `load`.
            layout: The order of an array's axes, as in `load`.
            own_reward: The model's own reward, as in `load`.
            progress: A callback for each `Progress`, such as `print`.

        Returns:
            The sum as `payouts`, their `audit`, and whether what was added is `potential_based`.

        Example:
            >>> rd.shape("FrozenLake-v1", "optimal", discount=0.95, potential="distance").audit.correct
            True
        """
        return cast(Shaped, self._perform("shape", _collect_request(locals()), progress))

    @_reject_unknown_keys
    def frontier(
        self,
        mdp: Sources | None = None,
        policy: AnyPolicy | None = None,
        *,
        features: AnyFeatures | None = None,
        discounts: Values | int | None = None,
        learner: AnyLearner | None = None,
        bounds: Bounds | None = None,
        signs: Mapping[Any, int] | None = None,
        safe_up_to: float | None = None,
        models: Sequence[Source] | None = None,
        min_gap: float | None = None,
        time_limit: float | None = None,
        discount: float | None = None,
        terminal: Values | None = None,
        start: Values | None = None,
        layout: Layout | None = None,
        own_reward: AnyReward | None = None,
        progress: OnProgress | None = None,
    ) -> Frontier:
        """Find the largest gap, and its reward, at each of several subjective discounts.

        Args:
            mdp: The model: an `Mdp`, a file, a DataFrame, a Gymnasium environment or id, or its JSON. A list is
                `models`.
            policy: "optimal" under the model's own reward; "observed" in its log; or by state an action, a list of
                allowed ones or None for any, as a list, a dict, a function or a file.
            features: By default one per state; {"on": "state_action"} for one per pair; a file; or a
                function of (state, action, next_state) that gives numbers by name.
            discounts: A list, or a count to spread evenly up to the objective discount. The default is 10.
            learner: If given, a `Learner` or its keys, which scores each point.
            bounds: [lower, upper] for every weight, or by feature name. The default is [-1, 1].
            signs: 1 or -1 by feature name: the weight is at least, or at most, 0.
            safe_up_to: Hold the gap up to this discount. The default is the objective one.
            models: In place of `mdp`: several, each alone or as a dict with its `mdp`, `policy` and `features`.
            min_gap: The minimum action gap. The default is 0.01.
            time_limit: Seconds, after which `DeadlineExceeded` is raised.
            discount: The objective discount, which an environment or a table does not have.
            terminal: The terminal states, as in `load`.
            start: The start states, as in `load`.
            layout: The order of an array's axes, as in `load`.
            own_reward: The model's own reward, as in `load`.
            progress: A callback for each `Progress`, such as `print`.

        Returns:
            A point for each discount.

        Example:
            >>> found = rd.frontier("FrozenLake-v1", "optimal", discount=0.95, discounts=[0, 0.9])
            >>> [point.reaches_min_gap for point in found.points]
            [False, True]
        """
        return cast(Frontier, self._perform("frontier", _collect_request(locals()), progress))

    @_reject_unknown_keys
    def simulate(
        self,
        mdp: Sources | None = None,
        policy: AnyPolicy | None = None,
        *,
        features: AnyFeatures | None = None,
        rewards: Mapping[str, AnyReward] | None = None,
        learner: AnyLearner | None = None,
        models: Sequence[Source] | None = None,
        min_gap: float | None = None,
        time_limit: float | None = None,
        discount: float | None = None,
        terminal: Values | None = None,
        start: Values | None = None,
        layout: Layout | None = None,
        own_reward: AnyReward | None = None,
        progress: OnProgress | None = None,
    ) -> Simulation:
        """Run a learner on several rewards.

        Args:
            mdp: The model: an `Mdp`, a file, a DataFrame, a Gymnasium environment or id, or its JSON. A list is
                `models`.
            policy: "optimal" under the model's own reward; "observed" in its log; or by state an action, a list of
                allowed ones or None for any, as a list, a dict, a function or a file.
            features: By default one per state; {"on": "state_action"} for one per pair; a file; or a
                function of (state, action, next_state) that gives numbers by name.
            rewards: By name: a reply, weights, rows that end in a reward, a file, or "own".
            learner: A `Learner` or its keys, such as {"alpha": 0.1, "epsilon": 0.1, "steps": 20_000, "runs": 30}.
            models: In place of `mdp`: several, each alone or as a dict with its `mdp`, `policy` and `features`.
            min_gap: The minimum action gap. The default is 0.01.
            time_limit: Seconds, after which `DeadlineExceeded` is raised.
            discount: The objective discount, which an environment or a table does not have.
            terminal: The terminal states, as in `load`.
            start: The start states, as in `load`.
            layout: The order of an array's axes, as in `load`.
            own_reward: The model's own reward, as in `load`.
            progress: A callback for each `Progress`, such as `print`.

        Returns:
            The `curves` by name, each with its `regret`.

        Example:
            >>> rewards = {"own": "own", "goal": {15: 1}}
            >>> list(rd.simulate("FrozenLake-v1", "optimal", discount=0.95, rewards=rewards).curves)
            ['own', 'goal']
        """
        return cast(Simulation, self._perform("simulate", _collect_request(locals()), progress))
