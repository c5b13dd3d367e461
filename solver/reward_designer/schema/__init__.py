"""Requests, replies and errors of the operations, and the types that a service needs to extend them."""

from reward_designer.errors import build_input_error
from reward_designer.mdp.labels import State
from reward_designer.schema.replies import Demand, Part, UnvalidatedOptional
from reward_designer.schema.requests import ConvertOptions
from reward_designer.schema.service_limits import MAX_SHORT_BODY_BYTES

__all__ = [
    "MAX_SHORT_BODY_BYTES",
    "ConvertOptions",
    "Demand",
    "Part",
    "State",
    "UnvalidatedOptional",
    "build_input_error",
]
