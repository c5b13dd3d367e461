"""Design rewards that provably teach a policy, with the largest action gap at the lowest subjective discount."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reward_designer.api.local import audit, design, frontier, perform, shape, simulate, tune
from reward_designer.api.reading import convert, from_arrays, from_pairs, load, load_request
from reward_designer.budget import Budget, Limits, Progress
from reward_designer.errors import InvalidInput, RewardDesignerError, ServiceError, SolverFailed, TooLarge
from reward_designer.mdp.labels import ModelState
from reward_designer.mdp.model import Mdp
from reward_designer.operations import OPERATIONS
from reward_designer.outputs import load_reward, payouts_of, to_csv, to_html
from reward_designer.report.summary import Summary, summarise
from reward_designer.schema.errors import DeadlineExceeded, GapTooSmall, NoRewardExists
from reward_designer.schema.replies import VERSION, Audit, Converted, Design, Frontier, Shaped, Simulation, Tuned
from reward_designer.schema.requests import Learner

if TYPE_CHECKING:
    from reward_designer.client.client import Client as Client
    from reward_designer.environments.explore import explore as explore
    from reward_designer.environments.wrapper import DesignedReward as DesignedReward
    from reward_designer.report.assets import REPORT_POLICY as REPORT_POLICY

__version__ = VERSION
__all__ = [
    "OPERATIONS",
    "Audit",
    "Budget",
    "Converted",
    "DeadlineExceeded",
    "Design",
    "Frontier",
    "GapTooSmall",
    "InvalidInput",
    "Learner",
    "Limits",
    "Mdp",
    "ModelState",
    "NoRewardExists",
    "Progress",
    "RewardDesignerError",
    "ServiceError",
    "Shaped",
    "Simulation",
    "SolverFailed",
    "Summary",
    "TooLarge",
    "Tuned",
    "audit",
    "convert",
    "design",
    "from_arrays",
    "from_pairs",
    "frontier",
    "load",
    "load_request",
    "load_reward",
    "payouts_of",
    "perform",
    "shape",
    "simulate",
    "summarise",
    "to_csv",
    "to_html",
    "tune",
]

# Imported on first access: Gymnasium is optional, and httpx is slow to import.
_MODULE_BY_LAZY_NAME = {
    "DesignedReward": "environments.wrapper",
    "explore": "environments.explore",
    "Client": "client.client",
    "REPORT_POLICY": "report.assets",
}


def _import_lazy_name(name: str) -> Any:
    """Import and return the public attribute `name`."""
    if module := _MODULE_BY_LAZY_NAME.get(name):
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # a type checker would accept every misspelled name
    __getattr__ = _import_lazy_name
