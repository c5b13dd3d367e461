"""Selection of the figures and tables for each kind of reply."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from reward_designer.arrays import Ints
from reward_designer.mdp.model import Mdp
from reward_designer.report import charts
from reward_designer.report.data import ReportData, get_plotted_outcome
from reward_designer.report.formatting import format_value
from reward_designer.report.highlights import Highlights
from reward_designer.report.layout import StateLayout
from reward_designer.report.maps import draw_maps
from reward_designer.report.plots import Figure
from reward_designer.report.reward_breakdown import RewardBreakdown
from reward_designer.report.summary import Summary
from reward_designer.report.summary.design import MAX_UNSORTED_WEIGHT_COUNT
from reward_designer.report.tables import Table, build_transition_tables
from reward_designer.schema.replies import Audit, Design, Frontier, Shaped, Simulation, Subject, Tuned, WrongState

MAX_BAR_COUNT = MAX_UNSORTED_WEIGHT_COUNT
LARGE_MODEL_STATE_COUNT = 200  # above it, one state is hard to see, so a unique reward maximum is highlighted


class Bar(NamedTuple):
    """One weight in the bar chart."""

    name: str
    value: str
    relative_length: float  # the weight divided by the largest absolute weight, in [-1, 1]


@dataclass
class Body:
    """The content of a report below its verdict and facts."""

    tables: list[Table]
    figures: list[Figure] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)
    lacks_model: bool = False  # the reply was parsed from JSON, so the model cannot be drawn


def build_body(data: ReportData, summary: Summary) -> Body:
    """Build the figures and tables for `data`, starting from the tables of its `summary`."""
    outcome = get_plotted_outcome(data.outcome)
    subject: Subject | None = getattr(outcome, "subject", None)
    body = Body(list(summary.tables))
    if isinstance(outcome, Simulation):
        body.figures.append(charts.draw_learning_curves(outcome.curves))
        return body
    if isinstance(outcome, Frontier):
        body.figures.append(charts.draw_frontier(outcome, subject.task.min_gap if subject else None))
        return body
    if isinstance(outcome, Tuned):
        body.figures.append(charts.draw_learning_curves(outcome.comparison.curves))
    if isinstance(outcome, Design):
        _add_weight_bars(body, outcome)
    if subject:
        audit = outcome.audit if isinstance(outcome, Shaped) else outcome
        _add_model_views(body, subject, summary, audit.wrong_states if isinstance(audit, Audit) else [])
    elif isinstance(outcome, Design | Shaped):
        body.lacks_model = True
        if not (isinstance(outcome, Design) and outcome.indicators):
            body.tables += build_transition_tables("Every transition", "pays", outcome.payouts or [])
    if data.gap_curve:
        body.figures.append(charts.draw_gap_curve(data.gap_curve))
    return body


def _add_weight_bars(body: Body, design: Design) -> None:
    """Add bars for the largest weights, and remove the weight table if it is redundant.

    The weights of indicator features get no bars if the model is available: its plot and tables show them.
    """
    weights = np.array(design.reward)
    is_shown_on_model = design.indicators and design.subject
    if len(weights) <= MAX_BAR_COUNT or is_shown_on_model:
        body.tables = [table for table in body.tables if table.kind != "weights"]
    if is_shown_on_model:
        return
    magnitudes = np.abs(weights)
    largest_indices = np.sort(np.argsort(-magnitudes, kind="stable")[:MAX_BAR_COUNT])
    scale = magnitudes.max() or 1.0
    body.bars = [
        Bar(format_value(design.features[index]), format_value(design.reward[index]), weights[index] / scale)
        for index in largest_indices
    ]


def _add_model_views(body: Body, subject: Subject, summary: Summary, wrong_states: list[WrongState]) -> None:
    """Add the plot and the tables of the reward by state, and each state's position to the tables that list states."""
    mdp = subject.task.mdp
    rewards = RewardBreakdown(subject.task, subject.weights)
    layout = StateLayout.from_mdp(mdp)
    highlights = Highlights(_find_highlighted_states(mdp, summary, rewards), mdp.states, layout)
    body.tables += rewards.build_tables()
    if layout.is_map:
        wrong_pairs = mdp.find_pairs(
            mdp.states.find_indices(wrong_state.qualified_state for wrong_state in wrong_states),
            mdp.actions.find_indices(wrong_state.action for wrong_state in wrong_states),
        )
        body.figures.append(draw_maps(subject.task, rewards.series, highlights, wrong_pairs))
    elif rewards.series:
        is_chain = bool(np.abs(mdp.next_state - mdp.source_state).max() <= 1)
        body.figures.append(charts.draw_state_rewards(rewards.series, highlights, connect_points=is_chain))
    else:
        return
    body.tables = [_add_position_column(table, mdp, layout) for table in body.tables]


def _find_highlighted_states(mdp: Mdp, summary: Summary, rewards: RewardBreakdown) -> dict[str, Ints]:
    """Return the indices of the states to highlight, by category, without empty categories."""
    groups = {category: mdp.states.find_indices(dict.fromkeys(states)) for category, states in summary.states.items()}
    if rewards.series and len(mdp.states) > LARGE_MODEL_STATE_COUNT:
        values = next(iter(rewards.series.values()))
        maximizers = np.flatnonzero(values == np.nanmax(values))
        if len(maximizers) == 1:
            groups["pays the most"] = maximizers
    return {category: indices[indices >= 0] for category, indices in groups.items() if (indices >= 0).any()}


def _add_position_column(table: Table, mdp: Mdp, layout: StateLayout) -> Table:
    """Insert each state's position in the plots as the second column, if the rows of `table` refer to states."""
    if not table.states:
        return table
    index_by_label = mdp.states.index_by_label
    positions = (
        layout.format_position(index_by_label[state]) if state in index_by_label else "" for state in table.states
    )
    rows = [[row[0], position, *row[1:]] for row, position in zip(table.rows, positions, strict=True)]
    return replace(table, headings=[table.headings[0], "at", *table.headings[1:]], rows=rows, has_positions=True)
