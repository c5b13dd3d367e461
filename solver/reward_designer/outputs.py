"""Loading of saved rewards, and export of replies as CSV and HTML."""

import csv
import io
import os
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from reward_designer.budget import Limits
from reward_designer.errors import RewardDesignerError, build_input_error
from reward_designer.io.files import loading
from reward_designer.io.files.containers import is_json, parse_json
from reward_designer.io.files.parts import escape_formula
from reward_designer.io.inputs.saved_reward import SavedReward, is_reply
from reward_designer.schema.replies import Design, Reply, Reward, Shaped, Tuned
from reward_designer.schema.requests import Payouts


def load_reward(path: str | os.PathLike[str]) -> Design | Shaped:
    """Load the reply in a JSON file written by `save`, the command, the page or the service.

    Example:
        >>> rd.design("FrozenLake-v1", "optimal", discount=0.95).save("reward.json")
        >>> rd.audit("FrozenLake-v1", "optimal", discount=0.95, reward=rd.load_reward("reward.json")).correct
        True
    """
    content, file_name = loading.read_file(path)
    document = parse_json(content, file_name, Limits()) if is_json(content, file_name) else None
    if document is not None:
        document = loading.unwrap_reply(document)
    if document is None or not is_reply(document):
        raise build_input_error(
            file_name, "is not a saved reward. For a file of weights or payouts, pass its path as the reward"
        )
    fields = SavedReward.read(document, file_name).keys
    try:
        return _infer_reply_type(fields).model_validate(fields)
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"]))[:100]
        raise build_input_error(file_name, f"is not a valid saved reward ({location}: {details['msg']})") from None


def _infer_reply_type(fields: Mapping[str, Any]) -> type[Design | Shaped]:
    """Return the reply class that has the keys of `fields`."""
    if "comparison" in fields:
        return Tuned
    return Shaped if "audit" in fields else Design


def payouts_of(reward: Reply | Mapping[str, Any] | list[Any] | str | os.PathLike[str]) -> Payouts:
    """Return the rows [state, action, next_state, reward] of a reply, its JSON, its file, or a list of such rows."""
    return loading.load_saved_reward(reward).payouts


def to_csv(reply: Reward, payouts: bool = False) -> str:
    """Return a design's weights as CSV, or with `payouts` the reward of each transition.

    Labels are escaped so that a spreadsheet does not evaluate them as formulas.
    """
    columns, rows = reply.to_table(payouts)
    label_count = columns.index("weight" if "weight" in columns else "reward")
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([*map(escape_formula, row[:label_count]), *row[label_count:]] for row in rows)
    return buffer.getvalue()


def to_html(outcome: Reply | RewardDesignerError) -> str:
    """Return the report on a reply or an error, as a self-contained HTML page."""
    # Imported here because few calls need the report, and its template is slow to compile.
    from reward_designer.report.data import compute_report_data
    from reward_designer.report.rendering import render_report

    return render_report(compute_report_data(outcome))
