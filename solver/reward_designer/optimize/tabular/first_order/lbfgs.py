"""L-BFGS with a preconditioner, and with curvature pairs that persist between calls. SciPy's has neither."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from reward_designer.arrays import Floats

HISTORY_SIZE = 12
ARMIJO_FRACTION = 1e-4
BACKTRACKING_FACTOR = 0.3
MAX_BACKTRACKING_STEPS = 12


class Evaluation(Protocol):
    """A function's value and gradient at one point."""

    @property
    def value(self) -> float: ...

    @property
    def gradient(self) -> Floats: ...


class _CurvaturePair(NamedTuple):
    step: Floats  # s
    gradient_change: Floats  # y
    preconditioned_change: Floats  # H₀ y
    curvature: float  # s · y


class Lbfgs:
    """A minimizer for a sequence of similar convex functions. `precondition` multiplies by H₀, an inverse Hessian."""

    def __init__(self, precondition: Callable[[Floats], Floats]) -> None:
        self._precondition = precondition
        self._history = deque[_CurvaturePair](maxlen=HISTORY_SIZE)

    def iterate[E: Evaluation](self, evaluate: Callable[[Floats], E], point: Floats) -> Iterator[E]:
        """Yield the evaluation at `point`, then at each accepted step, until the line search fails."""
        current = evaluate(point)
        yield current
        preconditioned = self._precondition(current.gradient)
        while True:
            step = self._compute_direction(current.gradient, preconditioned)
            for _ in range(MAX_BACKTRACKING_STEPS):
                trial = evaluate(point + step)
                if trial.value < current.value + ARMIJO_FRACTION * (current.gradient @ step):
                    break
                step *= BACKTRACKING_FACTOR
            else:
                self._history.clear()
                return
            next_preconditioned = self._precondition(trial.gradient)
            gradient_change = trial.gradient - current.gradient
            curvature = float(step @ gradient_change)
            if curvature > 0:
                self._history.append(
                    _CurvaturePair(step, gradient_change, next_preconditioned - preconditioned, curvature)
                )
            point = point + step
            current = trial
            preconditioned = next_preconditioned
            yield current

    def _compute_direction(self, gradient: Floats, preconditioned: Floats) -> Floats:
        """Run the two-loop recursion. Since H₀ y is stored, it needs no further product with H₀."""
        residual = -gradient
        direction = -preconditioned
        alphas = []
        for pair in reversed(self._history):
            alphas.append(pair.step @ residual / pair.curvature)
            residual -= alphas[-1] * pair.gradient_change
            direction -= alphas[-1] * pair.preconditioned_change
        if self._history:
            latest = self._history[-1]
            direction *= latest.curvature / (latest.gradient_change @ latest.preconditioned_change)
        for pair, alpha in zip(self._history, reversed(alphas), strict=True):
            direction += (alpha - pair.gradient_change @ direction / pair.curvature) * pair.step
        return direction
