"""Which reference policies an infeasibility certificate rules out, besides the one that it was found for."""

from collections.abc import Iterator

import numpy as np

from reward_designer.arrays import Floats, Ints
from reward_designer.constraints.tabular import TabularMargins
from reward_designer.mdp.reduction import DesignProblem
from reward_designer.optimize.duality import DualSolution, InfeasibilityCertificate

MAX_TRACKED_REFERENCES = 2**20  # up to here each reference has a flag of one byte


def bound_dependence(duals: DualSolution[TabularMargins]) -> Floats:
    """Return, for each state, how much the combined constraint could change if another pair were optimal there.

    Under optimal values, every pair has a suboptimality between 0 and the range of the values. The combination is a
    sum of those suboptimalities, minus that of each reference pair times its occupancy. So it depends on a reference
    pair only where that occupancy is positive.
    """
    source = duals.source
    discounts = {*duals.block_multipliers, *duals.cuts.discounts[duals.cut_multipliers > 0].tolist()}
    occupancy = np.zeros(source.chain.state_count)
    for discount in discounts:
        occupancy += source.compute_occupancy(duals.collect_multipliers(discount), discount).clip(min=0) / (
            1 - discount
        )
    max_reward = (abs(source.problem.feature_matrix) @ np.abs(duals.scaling.bounds).max(axis=0)).max()
    return 2 * max_reward / duals.scaling.unit * occupancy


def find_dependent_states(certificate: InfeasibilityCertificate[TabularMargins]) -> Ints:
    """Return the states in which `certificate` depends on the reference's choice. With none it covers every reward."""
    states = np.flatnonzero(certificate.duals.source.problem.choice_counts > 1)
    if not len(states):
        return states
    dependence = bound_dependence(certificate.duals)
    states = states[np.argsort(dependence[states], kind="stable")]
    return states[np.cumsum(dependence[states]) >= certificate.slack]


class OpenReferences:
    """The set of reference policies that have been neither tried nor pruned."""

    def __init__(self, problem: DesignProblem) -> None:
        self.is_empty = False
        self._states = np.flatnonzero(problem.choice_counts > 1)
        self._eligible_pairs = np.flatnonzero(problem.eligible)
        self._offsets = np.cumsum(problem.choice_counts) - problem.choice_counts  # of each state, in `_eligible_pairs`
        self._patterns: list[tuple[Ints, Ints]] = []  # states and pairs; a reference that has all of them is closed
        self._weakest: InfeasibilityCertificate[TabularMargins] | None = None
        self._are_all_certified = True
        self._is_open = None  # with an axis per state that has a choice
        if problem.reference_count <= MAX_TRACKED_REFERENCES:
            self._is_open = np.ones(problem.choice_counts[self._states], dtype=bool)

    def __contains__(self, reference: Ints) -> bool:
        return not any((reference[states] == pairs).all() for states, pairs in self._patterns)

    @property
    def covering_certificate(self) -> InfeasibilityCertificate[TabularMargins] | None:
        """The certificate with the largest gap, if the certificates together rule out every reference."""
        return self._weakest if self.is_empty and self._are_all_certified else None

    def prune(self, reference: Ints, certificate: InfeasibilityCertificate[TabularMargins] | None) -> None:
        """Remove `reference`, and every other one that its `certificate` also rules out."""
        states = find_dependent_states(certificate) if certificate else self._states
        self._patterns.append((states, reference[states]))
        if not certificate:
            self._are_all_certified = False
        elif not self._weakest or certificate.gap > self._weakest.gap:
            self._weakest = certificate
        if self._is_open is None:
            self.is_empty = not len(states)
            return
        choices = np.searchsorted(self._eligible_pairs, reference[self._states]) - self._offsets[self._states]
        self._is_open[tuple(np.where(np.isin(self._states, states), choices, np.array(slice(None))))] = False
        self.is_empty = not self._is_open.any()

    def iterate(self) -> Iterator[Ints]:
        """Yield the open references, if they are tracked. The caller prunes each one before it asks for the next."""
        while self._is_open is not None and not self.is_empty:
            indices = self._offsets.copy()
            indices[self._states] += np.unravel_index(self._is_open.argmax(), self._is_open.shape)
            yield self._eligible_pairs[indices]
