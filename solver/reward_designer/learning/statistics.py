"""Means over training runs, with their confidence intervals."""

import numpy as np
from scipy.special import stdtrit

from reward_designer.arrays import Floats
from reward_designer.learning.simulator import LearningCurves
from reward_designer.mdp.model import Mdp
from reward_designer.schema.replies import Band, Curve


def build_band(samples: Floats) -> Band:
    """Return the mean of each column of `samples` (run_count, k), with its 95% Student's t confidence interval."""
    run_count = len(samples)
    mean = samples.mean(axis=0)
    half_width = stdtrit(run_count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(run_count)
    return Band(mean=mean.tolist(), low=(mean - half_width).tolist(), high=(mean + half_width).tolist())


def build_curve(runs: LearningCurves, mdp: Mdp) -> Curve:
    """Summarize `runs` for a reply. The greedy return is reported only if `mdp` has an original reward."""
    return Curve(
        steps=runs.steps.tolist(),
        correct_actions=build_band(runs.steps - runs.mistakes),
        mistakes=build_band(runs.mistakes),
        greedy_return=None if mdp.reward is None else build_band(runs.returns),
        regret=build_band(runs.regret[:, None]).last,
    )
