"""The reply of each operation. The docstrings are the descriptions in the OpenAPI document."""

from reward_designer.schema.replies.audit import Audit, Behavior, Loop, ModelAudit, Shaped, Witness, WrongState
from reward_designer.schema.replies.base import (
    MAX_LIST_LENGTH,
    NO_PAYOUTS_MESSAGE,
    REWARD_FORMAT,
    VERSION,
    Part,
    Reply,
    Reward,
    Stats,
    Subject,
    UnvalidatedOptional,
    get_payout_rows,
)
from reward_designer.schema.replies.convert import Converted
from reward_designer.schema.replies.design import Change, Design, FeatureExpectations
from reward_designer.schema.replies.findings import Demand, Excused, Outlook, Quantiles, StateAction, Tightest, Twin
from reward_designer.schema.replies.learning import (
    Band,
    Comparison,
    Curve,
    Estimate,
    Frontier,
    Point,
    Simulation,
    Tuned,
)

__all__ = [
    "MAX_LIST_LENGTH",
    "NO_PAYOUTS_MESSAGE",
    "REWARD_FORMAT",
    "VERSION",
    "Audit",
    "Band",
    "Behavior",
    "Change",
    "Comparison",
    "Converted",
    "Curve",
    "Demand",
    "Design",
    "Estimate",
    "Excused",
    "FeatureExpectations",
    "Frontier",
    "Loop",
    "ModelAudit",
    "Outlook",
    "Part",
    "Point",
    "Quantiles",
    "Reply",
    "Reward",
    "Shaped",
    "Simulation",
    "StateAction",
    "Stats",
    "Subject",
    "Tightest",
    "Tuned",
    "Twin",
    "UnvalidatedOptional",
    "Witness",
    "WrongState",
    "get_payout_rows",
]
