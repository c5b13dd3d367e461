"""The bounds on the weights, from a request's `bounds`, `signs` and `closest_to`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reward_designer.arrays import Floats
from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.inputs import values
from reward_designer.io.inputs.features import get_feature_labels
from reward_designer.mdp.features import Features
from reward_designer.schema.requests import BoundedRequest, DesignRequest

MAX_REPAIR_SCALE = 10  # the default bounds let a repair multiply a named feature's term by this factor


def read_bounds(
    request: BoundedRequest, features: Features, original: Floats | None = None, keep_signs: bool = True
) -> Floats:
    """Return the lower and upper bound of each weight, with shape (2, features).

    Args:
        request: Supplies `bounds` and `signs`.
        features: The features to weight.
        original: The weights to repair, which the default bounds contain.
        keep_signs: Whether named features keep their sign in `original`, where the request sets no other.
    """
    max_magnitudes = _compute_default_magnitudes(features, original)
    bounds = np.array([-max_magnitudes, max_magnitudes])
    if isinstance(request.bounds, Mapping):
        labels = get_feature_labels(features, request.bounds, "bounds")
        feature_indices, intervals, locator = values.read_keyed_values(request.bounds, labels, "feature", "bounds")
        for index, interval in enumerate(intervals):
            bounds[:, feature_indices[index]] = _read_interval(interval, locator(index))
    elif request.bounds is not None:
        bounds[:] = _read_interval(request.bounds, "bounds")[:, None]

    signs = _read_signs(request.signs, features, bounds)
    if keep_signs and original is not None and not features.are_indicators:
        original_signs = np.sign(np.clip(original, *bounds))
        signs = np.where(signs == 0, original_signs, signs)
    bounds[0, signs > 0] = bounds[0, signs > 0].clip(min=0)
    bounds[1, signs < 0] = bounds[1, signs < 0].clip(max=0)
    return bounds


def refers_to_weights(request: DesignRequest) -> bool:
    """Return whether `request` refers to individual weights, so that its features cannot be replaced by others."""
    return request.closest_to is not None or isinstance(request.bounds, Mapping) or bool(request.signs)


def _compute_default_magnitudes(features: Features, original: Floats | None) -> Floats:
    """Return the maximum absolute weight of each feature, for those that `bounds` omits."""
    if original is None:
        return np.ones(len(features.names))
    if features.are_indicators:
        return np.full(len(original), max(1.0, np.abs(original).max()))
    term_sizes, median_size = features.compute_term_sizes(original)
    max_term_sizes = MAX_REPAIR_SCALE * term_sizes.clip(min=median_size)
    return max_term_sizes.clip(min=1) / features.magnitudes


def _read_interval(value: Any, where: str) -> Floats:
    """Return `value` as the array [lower, upper]."""
    if not values.is_list(value) or len(value) != 2:
        raise build_input_error(where, f"expected [lower, upper], not {quote_value(value)}")
    interval = values.read_numbers(value, values.build_item_locator(where))
    lower, upper = interval
    if lower > upper:
        raise build_input_error(where, f"the lower bound {lower:g} is above the upper bound {upper:g}")
    return interval


def _read_signs(sign_by_name: Any, features: Features, bounds: Floats) -> Floats:
    """Return the sign of each feature: 1, -1, or 0 if `sign_by_name` omits it."""
    signs = np.zeros(len(features.names))
    if sign_by_name is None:
        return signs
    if not isinstance(sign_by_name, Mapping):
        raise build_input_error(
            "signs", f"expected an object of 1 or -1 by feature name, not {quote_value(sign_by_name)}"
        )
    labels = get_feature_labels(features, sign_by_name, "signs")
    feature_indices, entries, locator = values.read_keyed_values(sign_by_name, labels, "feature", "signs")
    for index, sign in enumerate(values.read_numbers(entries, locator).tolist()):
        lower, upper = bounds[:, feature_indices[index]]
        if abs(sign) != 1:
            raise build_input_error(locator(index), f"expected 1 or -1, not {sign:g}")
        if max(sign * lower, sign * upper) < 0:
            raise build_input_error(locator(index), f"the sign {sign:g} contradicts the bounds [{lower:g}, {upper:g}]")
        signs[feature_indices[index]] = sign
    return signs
