"""`simulate`: learning curves for named rewards."""

from collections.abc import Mapping

from reward_designer.budget import Budget, check_limit
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs.rewards import read_transition_rewards
from reward_designer.io.inputs.task import read_task
from reward_designer.learning.simulator import Simulator
from reward_designer.learning.statistics import build_curve
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.schema.replies import Simulation, Stats, Subject
from reward_designer.schema.requests import SimulateRequest

MAX_REWARDS = 100


def simulate(request: SimulateRequest, budget: Budget) -> Simulation:
    """Train `request.learner` on each of `request.rewards`, with the same seeds, and return the learning curves."""
    if not isinstance(request.rewards, Mapping) or not request.rewards:
        raise build_input_error("rewards", f"expected an object of rewards by name, not {quote_value(request.rewards)}")
    check_limit(MAX_REWARDS, len(request.rewards), "rewards")
    task = read_task(request, budget)
    rewards = {}
    for name, reward in request.rewards.items():
        where = f"rewards[{quote_value(name)}]"
        if reward is None:
            raise build_input_error(where, 'expected weights, payouts or "own", not null')
        rewards[str(name)] = read_transition_rewards(reward, task, where)
    simulator = Simulator(DesignProblem.from_task(task), request.learner, budget)
    simulator.check_size(len(rewards))

    curves = {}
    for index, (name, payouts) in enumerate(rewards.items()):
        budget.report_progress("simulate", f"Reward {index + 1} of {len(rewards)}", index / len(rewards))
        curves[name] = build_curve(simulator.run_learner(payouts), task.mdp)
    return Simulation(curves=curves, learner=simulator.learner, stats=Stats.from_budget(budget), subject=Subject(task))
