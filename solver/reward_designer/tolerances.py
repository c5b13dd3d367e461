"""Numerical tolerances and limits that results depend on. Constants that affect only speed do not belong here.

The reward scale is the magnitude of a typical reward within the weight bounds. It is 1 with the default bounds.
"""

ARITHMETIC_ERROR = 4e-16
"""The relative rounding error of one floating-point operation on a value: 2 ulp."""

INPUT_ERROR = 1e-14
"""The relative error of an input reward. Spreadsheets store 15 significant digits."""

UNDERFLOW_LIMIT = 1e-300
"""The magnitude below which floating-point results may be subnormal, and so lose precision."""

EQUALITY_TOLERANCE = 1e-12
"""Two actions are duplicates if their probabilities and features differ by less than this."""

SIGNIFICANCE_FACTOR = 1e3
"""The cost of delaying termination is numerically significant if it is this multiple of the value's error bound."""

GAP_RESOLUTION = 1e-9
"""A gap below this fraction of the reward scale is treated as 0."""

MAX_DYNAMIC_RANGE = 1e14
"""The maximum ratio of the largest reward to `min_gap`. Above it, the rounding error is as large as the gap."""

GAP_ABSOLUTE_TOLERANCE = 1e-6
"""The absolute optimality tolerance of a maximized gap, as a fraction of the reward scale."""

GAP_RELATIVE_TOLERANCE = 1e-4
"""The relative optimality tolerance of a maximized gap. It is added to the absolute tolerance."""

DISTANCE_ABSOLUTE_TOLERANCE = 1e-6
"""The absolute optimality tolerance of a minimized distance, as a fraction of the reward scale."""

DISTANCE_RELATIVE_TOLERANCE = 1e-3
"""The relative optimality tolerance of a minimized distance. It is added to the absolute tolerance."""

MAX_DISCOUNT = 0.9999
"""The highest supported discount. Rounding error grows with 1/(1 - γ)², and would exceed the default gap above it."""

HIGH_DISCOUNT = 0.999
"""The highest discount in common use. The discounted criterion at this value approximates the average reward."""

MIN_INTERVAL_WIDTH = 1e-9
"""The width below which an interval of discounts is not subdivided."""


def compute_verification_precision(min_gap: float, largest_reward: float) -> float:
    """Return the absolute precision of a verified gap, in reward units.

    It is far below both 1e-6 and `min_gap`, unless the rounding error of `largest_reward` is larger.
    """
    requested_precision = min(1e-8, 1e-6 * min_gap, 1e-8 * largest_reward)
    return max(requested_precision, 1e-14 * largest_reward, UNDERFLOW_LIMIT)
