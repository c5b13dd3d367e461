"""The result of every optimization."""

from dataclasses import dataclass
from enum import Enum, auto

from reward_designer.constraints.source import ConstraintSource
from reward_designer.constraints.verification import GapCertificate
from reward_designer.optimize.duality import InfeasibilityCertificate
from reward_designer.optimize.relaxation import Relaxation, RelaxedSolution


class Status(Enum):
    """What the certificates prove about weights with a gap of `min_gap`."""

    FEASIBLE = auto()
    INFEASIBLE = auto()
    UNDECIDED = auto()


@dataclass(frozen=True, eq=False)
class OptimizeResult[S: ConstraintSource]:
    """The best verified weights, and the proof that none are better."""

    relaxation: Relaxation[S]
    solution: RelaxedSolution[S]
    """The LP solution whose active constraints prevent a better result."""
    certificate: GapCertificate[S] | None = None
    """None if no weights were verified, or none that improve on the incumbent. Its gap may be under `min_gap`."""
    infeasibility: InfeasibilityCertificate[S] | None = None
    """Rules out a larger gap, a lower discount or a smaller distance, whichever was optimized."""
    is_exhaustive: bool = True
    """False if other sources for the same problem, which `infeasibility` does not cover, were left untried."""

    @property
    def status(self) -> Status:
        """Whether `min_gap` is proven to be attainable, proven not to be, or neither."""
        min_gap = self.relaxation.context.min_gap
        if self.certificate and self.certificate.gap.bound >= min_gap:
            return Status.FEASIBLE
        if self.infeasibility and self.infeasibility.gap <= min_gap:
            return Status.INFEASIBLE
        return Status.UNDECIDED

    @property
    def feasible_certificate(self) -> GapCertificate[S] | None:
        """`certificate`, if its gap reaches `min_gap`."""
        return self.certificate if self.status is Status.FEASIBLE else None
