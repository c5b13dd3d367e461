"""Types of the Python arguments that the library accepts in addition to JSON values."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from reward_designer.budget import Progress
from reward_designer.mdp.model import Mdp
from reward_designer.schema.replies import Reply
from reward_designer.schema.requests import Learner


class Environment(Protocol):
    """A Gymnasium environment."""

    @property
    def unwrapped(self) -> Any: ...


class Frame(Protocol):
    """A pandas DataFrame or Series."""

    @property
    def iloc(self) -> Any: ...


File = str | os.PathLike[str]
Values = Sequence[Any] | Mapping[Any, Any] | np.ndarray
Source = Mdp | Mapping[Any, Any] | File | bytes | Environment | Frame
Sources = Source | Sequence[Source]
AnyPolicy = Values | Callable[[Any], Any] | File | Frame
AnyFeatures = Mapping[str, Any] | Callable[[Any, Any, Any], Mapping[Any, Any]] | File | Frame
AnyReward = Reply | Values | File | Frame
AnyLearner = Learner | Mapping[str, Any]
Bounds = Sequence[float] | Mapping[Any, Sequence[float]] | np.ndarray
OnProgress = Callable[[Progress], object]
