"""Validation of probabilities and transition counts."""

import numpy as np

from reward_designer.arrays import Floats, Ints, Mask
from reward_designer.errors import build_input_error
from reward_designer.io.inputs import values
from reward_designer.io.inputs.values import Column, Locator

SUM_TOLERANCE = 1e-5
MAX_ROUNDING_ERROR = 0.005  # in a sum of probabilities that were rounded to at least three decimals


def read_probabilities(column: Column, locator: Locator) -> Floats:
    """Return `column` as non-negative floats."""
    probabilities = values.read_numbers(column, locator)
    is_negative = probabilities < 0
    if is_negative.any():
        row = int(np.argmax(is_negative))
        raise build_input_error(locator(row), f"the probability {probabilities[row]:g} is negative")
    return probabilities


def read_counts(column: Column, locator: Locator) -> Floats:
    """Return a column of non-negative integers as floats."""
    counts = values.read_numbers(column, locator)
    is_invalid = (counts < 0) | (counts != counts.round())
    if is_invalid.any():
        row = int(np.argmax(is_invalid))
        raise build_input_error(locator(row), f"the count {counts[row]:g} is not a non-negative integer")
    return counts


def find_invalid_sums(sums: Floats, pair: Ints, probability: Floats) -> Mask:
    """Return, by pair, whether its probabilities miss a sum of 1 by more than rounding explains, as in 3 × 0.333.

    Args:
        sums: The sum of each pair's probabilities.
        pair: The pair index of each row.
        probability: The probability of each row.
    """
    deviations = np.abs(sums - 1)
    is_invalid = deviations > SUM_TOLERANCE * (1 + 1e-9)
    if not is_invalid.any():
        return is_invalid
    outcome_counts = np.bincount(pair, probability > 0)
    for decimals in range(3, 7):
        scale = 10.0**decimals
        scaled = probability * scale
        has_more_decimals = np.bincount(pair, np.abs(scaled - np.rint(scaled)) > 1e-6) > 0
        max_error = np.minimum(outcome_counts / 2 / scale, MAX_ROUNDING_ERROR)
        is_invalid &= has_more_decimals | (deviations + 1e-12 >= max_error)
    return is_invalid


def suggest_sum_remedy(total: float) -> str:
    """Return the remedy for probabilities that sum to `total` instead of 1."""
    if abs(total - 1) < 0.025:
        return "they must sum to 1. If they are rounded, give more decimals"
    if abs(total - 100) < 2.5:
        return "they must sum to 1. If they are percentages, divide them by 100"
    return "they must sum to 1"
