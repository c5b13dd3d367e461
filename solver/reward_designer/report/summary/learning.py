"""The summaries of the operations that simulate a learner: `tune`, `frontier` and `simulate`."""

from reward_designer.report.formatting import format_labels, format_value
from reward_designer.report.summary.base import TRAINING_ADVICE, Summary, build_training_warning
from reward_designer.report.summary.design import summarize_design
from reward_designer.report.tables import Table, build_tables
from reward_designer.schema.replies import Curve, Estimate, Frontier, Point, Simulation, Tuned

RANDOM_POLICY_REGRET = 0.999  # a normalized regret above this is no better than a random policy's


def summarize_tuned(tuned: Tuned) -> Summary:
    """Summarize a tuned reward: its comparison with the baselines, followed by the summary of its design."""
    design_summary = summarize_design(tuned)
    comparison = tuned.comparison
    tuning_advice = "give tune more time, a lower min_gap, or features that depend on the action."
    good: bool | None
    if comparison.better:
        good = False
        next_step = f"Keep the better reward, or {tuning_advice}"
    elif "own" in comparison.as_good_or_better:
        good = None
        next_step = f"This learner gains nothing that shows over the model's own reward. Keep that, or {tuning_advice}"
    else:
        good = design_summary.good
        next_step = build_training_warning(tuned) or f"Train on it. {TRAINING_ADVICE}"
    return Summary(
        good=good,
        verdict=comparison.verdict,
        remark=f"{design_summary.verdict} {design_summary.remark}",
        next_step=next_step,
        facts=design_summary.facts | {"Rewards tried": f"{comparison.candidates:,}"},
        tables=_build_learning_tables(comparison.curves) + design_summary.tables,
        states=design_summary.states,
    )


def summarize_frontier(frontier: Frontier) -> Summary:
    """Summarize a frontier: the lowest discount that reaches `min_gap`, and the one with the lowest regret."""
    points = frontier.points
    feasible_discounts = [point.subjective_discount for point in points if point.reaches_min_gap]
    if feasible_discounts:
        min_discount = format_value(min(feasible_discounts))
        verdict = f"Of these subjective discounts, the least that reaches min_gap is {min_discount}."
    else:
        verdict = "At none of these subjective discounts does the gap reach min_gap."
    headings = ["subjective discount", "largest gap", "acceptable"]
    rows: list[list[object]] = [
        [point.subjective_discount, point.action_gap, point.reaches_min_gap] for point in points
    ]
    regrets = {format_value(point.subjective_discount): point.regret for point in points if point.regret}
    if regrets:
        regret_sentence, _ = _compare_regrets(regrets, "at", "the tabular learner")
        verdict += f" {regret_sentence}"
        headings += ["regret", "mistakes"]
        for row, point in zip(rows, points, strict=True):
            row.extend([point.regret or "not run", point.mistakes or "not run"])
    return Summary(
        good=None if feasible_discounts else False,
        verdict=verdict,
        next_step=_suggest_design_options(frontier),
        tables=build_tables("Frontier", headings, rows),
    )


def summarize_simulation(simulation: Simulation) -> Summary:
    """Summarize a simulation: the reward with the lowest regret, and whether the difference is significant."""
    learner = simulation.learner
    regrets = {format_labels([name]): curve.regret for name, curve in simulation.curves.items()}
    verdict, best_name = _compare_regrets(regrets, "on", learner.description)
    if best_name:
        next_step = f"Audit {best_name}, to know that it teaches the target; or use tune, to look for a better one."
    else:
        next_step = "To tell rewards apart, give the learner more steps or runs."
    return Summary(
        good=None,
        verdict=verdict,
        next_step=next_step,
        facts={"Learner": f"{learner.algorithm}, {learner.runs} runs of {learner.steps:,} steps"},
        tables=_build_learning_tables(simulation.curves),
    )


def _compare_regrets(regrets: dict[str, Estimate], preposition: str, learner_name: str) -> tuple[str, str | None]:
    """Describe the lowest of `regrets`.

    Args:
        regrets: The regret by formatted reward name or discount.
        preposition: The word that precedes a key of `regrets` in the sentence.
        learner_name: The learner's display name.

    Returns:
        The sentence, and the key of the lowest regret if it is significantly lower than all others, else None.
    """
    best_name = min(regrets, key=lambda name: regrets[name].mean)
    best_regret = regrets[best_name]
    if best_regret.mean > RANDOM_POLICY_REGRET:
        return f"In these steps, {learner_name} does no better than chance.", None
    prefix = f"With {learner_name} on this model,"
    regret_text = format_value(best_regret)
    tied_names = [
        name for name in regrets if name != best_name and not best_regret.is_significantly_lower(regrets[name])
    ]
    if not tied_names:
        quantity = "the lowest regret" if len(regrets) > 1 else "the regret"
        return f"{prefix} {quantity} is {regret_text}, {preposition} {best_name}.", best_name
    tied_text = tied_names[0]
    if len(tied_names) > 1:
        tied_text += f" and {len(tied_names) - 1} more"
    sentence = f"{prefix} the regret {preposition} {best_name} is {regret_text}"
    return f"{sentence}, and as low, within the noise, {preposition} {tied_text}.", None


def _build_learning_tables(curves: dict[str, Curve]) -> list[Table]:
    """Build the table of each reward's regret, and of its mistakes and return at the last checkpoint."""
    headings = ["reward", "regret", "mistakes"]
    if any(curve.greedy_return for curve in curves.values()):
        headings.append("last return")
    rows = []
    for name, curve in curves.items():
        row = [name, curve.regret, curve.mistakes.last]
        if curve.greedy_return:
            row.append(curve.greedy_return.last)
        rows.append(row)
    return build_tables("Learning, with 95% intervals", headings, rows)


def _suggest_design_options(frontier: Frontier) -> str:
    """Return a sentence with the options for which `design` reproduces the best point of `frontier`."""
    points = [point for point in frontier.points if point.reward is not None]
    if not points:
        return f"Add the objective discount, {frontier.discount}, to the discounts: some reward has a gap there."
    best_point = min(points, key=_get_sort_key)
    options = f"subjective_discount={best_point.subjective_discount}"
    if best_point.action_gap and not best_point.reaches_min_gap:
        options += f" and min_gap={0.9 * best_point.action_gap:.2g}"
    return f"For the best of these rewards, run design or tune with {options}."


def _get_sort_key(point: Point) -> tuple[float, bool, float]:
    """Order points by regret, then those that reach `min_gap` by discount, then the others by descending gap."""
    regret = point.regret.mean if point.regret else 0
    tie_breaker = point.subjective_discount if point.reaches_min_gap else -(point.action_gap or 0)
    return regret, not point.reaches_min_gap, tie_breaker
