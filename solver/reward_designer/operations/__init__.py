"""The operations, one module each, shared by the library, the command and the service."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reward_designer.budget import Budget
from reward_designer.operations import audit, design, frontier, shape, simulate, tune
from reward_designer.schema import replies, requests


@dataclass(frozen=True)
class Operation:
    """An operation's request and reply types, and the function from one to the other."""

    request: type[requests.Request]
    reply: type[replies.Reply]
    run: Callable[[Any, Budget], Any]
    is_long_running: bool = False  # whether it takes seconds even on a small model


OPERATIONS = {
    "design": Operation(requests.DesignRequest, replies.Design, design.design),
    "audit": Operation(requests.AuditRequest, replies.Audit, audit.audit),
    "shape": Operation(requests.ShapeRequest, replies.Shaped, shape.shape),
    "frontier": Operation(requests.FrontierRequest, replies.Frontier, frontier.frontier),
    "simulate": Operation(requests.SimulateRequest, replies.Simulation, simulate.simulate),
    "tune": Operation(requests.TuneRequest, replies.Tuned, tune.tune, is_long_running=True),
}
