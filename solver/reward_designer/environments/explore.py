"""`explore`: build an MDP from a simulator, by taking every action from a snapshot of every reachable state."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium

from reward_designer.budget import Budget, Progress
from reward_designer.environments.enumeration import ExhaustiveExplorer
from reward_designer.environments.explorer import ExploreOptions
from reward_designer.environments.sampling import SamplingExplorer
from reward_designer.environments.states import StateFunction, make_hashable
from reward_designer.errors import build_input_error, quote_value
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import MdpAttributes


def explore(
    env: gymnasium.Env[Any, Any],
    state: StateFunction | None = None,
    *,
    discount: float,
    seed: int | None = None,
    samples: int | None = None,
    actions: Iterable[Any] | None = None,
    starts: int | None = None,
    max_states: int = 100_000,
    progress: Callable[[Progress], None] | None = None,
) -> Mdp:
    """Build the MDP of a simulator by exploring copies of it. Truncation by a time limit is not termination.

    Args:
        env: A picklable Gymnasium environment; the functions in it need not be picklable. It is not modified.
        state: `state(env, observation)` returns a value that identifies the state. The default is the observation,
            or the state in the environment's transition table if it has one.
        discount: The objective discount.
        seed: The seed of the first reset. Without `samples`, only the layout of that episode is explored.
        samples: The number of trials of each state-action pair, for a simulator that is stochastic or whose states
            are aggregated into bins. The model is then estimated from transition counts.
        actions: The actions to take. The default is every action of a `Discrete` action space.
        starts: The number of resets. The default is one if `seed` selects a layout, and otherwise 50 per distinct
            start state.
        max_states: The limit on the number of states.
        progress: A callback that periodically receives a `Progress`.

    Raises:
        InvalidInput: An argument is invalid; the simulator is not deterministic and `samples` is None; or the
            estimated model does not predict the simulator's return.
        TooLarge: There are more than `max_states` states.
    """
    if not isinstance(env, gymnasium.Env):
        raise build_input_error("env", f"expected one Gymnasium environment, not {quote_value(env)}")
    attributes = MdpAttributes.read({"discount": discount})
    options = ExploreOptions.read({"seed": seed, "samples": samples, "starts": starts, "max_states": max_states})
    explorer_class = SamplingExplorer if options.samples else ExhaustiveExplorer
    explorer = explorer_class(env, state, _read_actions(env, actions), options, Budget(on_progress=progress))
    return explorer.explore(attributes)


def _read_actions(env: gymnasium.Env[Any, Any], actions: Iterable[Any] | None) -> list[Any]:
    """Validate `actions` and return them as a list; if None, return every action of a `Discrete` action space."""
    space = env.action_space
    if actions is None:
        if not isinstance(space, gymnasium.spaces.Discrete):
            raise build_input_error(
                "actions", f"the action space {quote_value(space)} is not Discrete; list the actions to try"
            )
        return list(range(space.start, space.start + space.n))
    action_list = list(actions) if isinstance(actions, Iterable) else []
    if not action_list or len(set(map(make_hashable, action_list))) < len(action_list):
        raise build_input_error("actions", f"expected a list of distinct actions, not {quote_value(actions)}")
    if isinstance(space, gymnasium.spaces.Discrete):
        for action in action_list:
            if action not in space:
                raise build_input_error("actions", f"{quote_value(action)} is not in the action space {space}")
    return action_list
