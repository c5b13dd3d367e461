"""Comparison of a tuned reward with its baselines, on seeds that were held out from tuning."""

from collections.abc import Mapping

from reward_designer.arrays import Floats
from reward_designer.learning.simulator import Simulator
from reward_designer.learning.statistics import build_curve
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.schema.replies import Comparison, Estimate

BASELINE_DESCRIPTIONS = {"least_discount": "the least-discount design", "own": "the model's own reward"}


def compare_rewards(
    problem: DesignProblem, simulator: Simulator, objective: str, rewards: Mapping[str, Floats], candidate_count: int
) -> Comparison:
    """Run the learner on `rewards` and on the original reward, and test the differences for significance.

    Args:
        problem: Supplies the target.
        simulator: Runs the learner.
        objective: "regret" or "mistakes".
        rewards: The payouts (T,) of "tuned" and optionally of "least_discount".
        candidate_count: The number of rewards that the search scored.
    """
    mdp = simulator.mdp
    if mdp.reward is not None:
        rewards = {**rewards, "own": mdp.reward}
    distinct_rewards = {payouts.tobytes(): payouts for payouts in rewards.values()}
    runs = simulator.run_interleaved(list(distinct_rewards.values()))
    distinct_curves = {key: build_curve(batch, mdp) for key, batch in zip(distinct_rewards, runs, strict=True)}
    curves = {name: distinct_curves[payouts.tobytes()] for name, payouts in rewards.items()}
    regret = {name: curve.regret for name, curve in curves.items()}
    mistakes = {name: curve.mistakes.last for name, curve in curves.items()}

    scores = regret if objective == "regret" else mistakes
    is_original_correct = _is_original_reward_correct(problem, simulator)
    baselines = [name for name in scores if name == "least_discount" or (name == "own" and is_original_correct)]
    as_good_or_better = [name for name in baselines if not scores["tuned"].is_significantly_lower(scores[name])]
    better = [name for name in baselines if scores[name].is_significantly_lower(scores["tuned"])]
    sentences = [_describe_scores(simulator, objective, scores)]
    for name in as_good_or_better:
        outcome = "better" if name in better else "as good, within the noise"
        sentences.append(f"{BASELINE_DESCRIPTIONS[name].capitalize()} is {outcome}.")
    if is_original_correct is False:
        sentences.append("The model's own reward does not teach the target.")
    return Comparison(
        verdict=" ".join([*sentences, "No other learner was measured."]),
        regret=regret,
        mistakes=mistakes,
        as_good_or_better=as_good_or_better,
        better=better,
        curves=curves,
        candidates=candidate_count,
        learner=simulator.learner.model_copy(update={"runs": len(runs[0].mistakes)}),
    )


def _is_original_reward_correct(problem: DesignProblem, simulator: Simulator) -> bool | None:
    """Return whether the target allows every action that is optimal for the original reward; None without one."""
    if not simulator.original_evaluator:
        return None
    is_optimal = simulator.original_evaluator.optimal_solution.suboptimality == 0
    is_reachable = problem.mdp.reachable[problem.mdp.pair_state]
    return problem.task.is_target_optimal or not (is_optimal & is_reachable & problem.is_mistake).any()


def _describe_scores(simulator: Simulator, objective: str, scores: Mapping[str, Estimate]) -> str:
    """Return a sentence that gives each score, and names the learner and the model that it was measured on."""
    number_format = ".3f" if objective == "regret" else ",.0f"
    texts = {name: format(score.mean, number_format) for name, score in scores.items()}
    tuned = texts.pop("tuned")
    result = f"has a regret of {tuned}" if objective == "regret" else f"makes {tuned} mistakes"
    if objective == "regret" and simulator.evaluator is not simulator.original_evaluator:
        result += " relative to the target"
    if texts:
        result += ", against " + " and ".join(
            f"{text} for {BASELINE_DESCRIPTIONS[name]}" for name, text in texts.items()
        )
    model = "the estimated model" if simulator.mdp.is_estimated else "this model"
    return f"With {simulator.learner.description} on {model}, the tuned reward {result}."
