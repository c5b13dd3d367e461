"""The certificates found so far, which outlast a search that runs out of time."""

import math
from dataclasses import dataclass

import numpy as np

from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate
from reward_designer.optimize.duality import InfeasibilityCertificate


@dataclass
class SearchHistory[S: ConstraintSource]:
    """The tightest certificates for `min_gap` on each side of the lowest feasible discount."""

    max_nonzero: float = math.inf  # weights with more non-zero entries are not recorded
    best: GapCertificate[S] | None = None
    infeasibility: InfeasibilityCertificate[S] | None = None

    def record_feasible(self, certificate: GapCertificate[S] | None) -> None:
        """Keep `certificate` if its discount is the lowest so far."""
        if certificate and np.count_nonzero(certificate.weights) <= self.max_nonzero:
            self.best = min(certificate, self.best or certificate, key=lambda each: each.low)

    def record_infeasible(self, certificate: InfeasibilityCertificate[S]) -> None:
        """Keep `certificate` if its discount is the highest so far."""
        self.infeasibility = max(certificate, self.infeasibility or certificate, key=lambda each: each.low)
