"""An operation's time limit, size limits and progress callback."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from reward_designer.errors import TooLarge


class BudgetExpired(Exception):
    """Raised at the deadline. The operation converts it to `DeadlineExceeded`, with its best result so far."""


@dataclass(frozen=True)
class Progress:
    """An operation's current stage, and the completed fraction of that stage, if known."""

    stage: str
    """The name of the stage, such as read, solve or tune."""
    message: str
    """A human-readable description."""
    fraction: float | None = None
    """The completed fraction of the stage, from 0 to 1."""


@dataclass(frozen=True)
class Limits:
    """The maximum input sizes. All are unlimited by default; the service sets them."""

    bytes: float = math.inf
    states: float = math.inf
    transitions: float = math.inf
    features: float = math.inf
    simulated_steps: float = math.inf
    seconds: float = math.inf  # the maximum `time_limit`

    def check_size(self, name: str, count: int) -> None:
        """Raise `TooLarge` if `count` exceeds the limit in the field `name`."""
        check_limit(getattr(self, name), count, name.replace("_", " "))


def check_limit(limit: float, count: int, item_name: str) -> None:
    """Raise `TooLarge` if `count` exceeds `limit`. `item_name` is the plural noun for the message."""
    if count > limit:
        raise TooLarge(f"{count:,} {item_name} are more than the limit of {limit:,.0f}.", limit=int(limit))


@dataclass
class Budget:
    """One operation's deadline, size limits and LP solve count. A request's `time_limit` overrides `seconds`."""

    seconds: float = math.inf
    limits: Limits = field(default_factory=Limits)
    on_progress: Callable[[Progress], object] | None = None
    started: float = field(default_factory=time.monotonic)
    lp_solves: int = 0

    @property
    def elapsed(self) -> float:
        """The seconds since the operation started."""
        return time.monotonic() - self.started

    @property
    def remaining(self) -> float:
        """The seconds until the deadline; negative after it."""
        return self.seconds - self.elapsed

    @property
    def has_deadline(self) -> bool:
        return math.isfinite(self.seconds)

    @contextmanager
    def limit_time(self, seconds: float) -> Iterator[None]:
        """Set the deadline to at most `seconds` from now, for the duration of the context."""
        previous_seconds = self.seconds
        self.seconds = min(previous_seconds, self.elapsed + seconds)
        try:
            yield
        finally:
            self.seconds = previous_seconds

    def check_deadline(self) -> None:
        """Raise `BudgetExpired` if the deadline has passed."""
        if self.remaining <= 0:
            raise BudgetExpired(
                f"The time limit of {self.seconds:g} s ran out. Raise time_limit, or use fewer features."
            )

    def report_progress(self, stage: str, message: str, fraction: float | None = None) -> None:
        """Call `on_progress`, if it is set, and check the deadline."""
        if self.on_progress:
            self.on_progress(Progress(stage, message, fraction))
        self.check_deadline()
