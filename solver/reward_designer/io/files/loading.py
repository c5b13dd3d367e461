"""Entry points that load a request, or one of its parts, from a file of any supported format or from DataFrames."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from reward_designer.budget import Limits
from reward_designer.errors import build_input_error, quote_value, quote_values
from reward_designer.io.files.array_models import read_array_model
from reward_designer.io.files.array_rewards import read_array_reward
from reward_designer.io.files.containers import NamedArrays, is_json, open_container, parse_json
from reward_designer.io.files.grids import Grid, is_pandas_instance
from reward_designer.io.files.json_requests import read_json_request
from reward_designer.io.files.parts import READER_BY_PART, read_original_reward
from reward_designer.io.files.sheet_models import read_sheet_model
from reward_designer.io.inputs import values
from reward_designer.io.inputs.headings import HeadingAliases
from reward_designer.io.inputs.saved_reward import SavedReward, is_reply
from reward_designer.io.inputs.transitions import TransitionTable, build_mdp
from reward_designer.mdp.model import Mdp
from reward_designer.schema.requests import ConvertOptions, MdpAttributes

PART_BY_KEY = {"bonus": "reward", "closest_to": "reward"} | {part: part for part in READER_BY_PART}
SHEET_TITLE_ALIASES = HeadingAliases(
    {"policy": "", "features": "", "reward": "rewards weights payouts", "potential": "", "cost": "costs"}
)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would triple the time of parsing millions of acyclic lists."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_file(source: str | os.PathLike[str] | bytes, default_name: str = "body") -> tuple[bytes, str]:
    """Return the content of `source` and its name for error messages, which is `default_name` for bytes."""
    if isinstance(source, bytes):
        return source, default_name
    path = Path(source)
    try:
        return path.read_bytes(), path.name
    except OSError as error:
        raise build_input_error(str(source)[:200], f"cannot be read ({error.strerror})") from None


def load_parts(request: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `request` with `load_part` applied to each value, also inside `rewards` and `models`."""
    loaded_request = _load_values(request)
    rewards = loaded_request.get("rewards")
    if isinstance(rewards, Mapping):
        loaded_request["rewards"] = {name: load_part("reward", reward) for name, reward in rewards.items()}
    models = loaded_request.get("models")
    if isinstance(models, list):
        loaded_request["models"] = [_load_values(model) if isinstance(model, Mapping) else model for model in models]
    return loaded_request


def _load_values(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: load_part(key, value) for key, value in fields.items()}


def load_part(key: str, value: Any) -> Any:
    """Return the content of a path, a DataFrame or a Series for the request key `key`. Other values are unchanged."""
    if key not in PART_BY_KEY:
        return value
    part = PART_BY_KEY[key]
    if is_pandas_instance(value, "Series"):
        label_indices, _ = value.index.factorize()
        values.check_unique(label_indices, value.index, lambda _: key)
        return value.astype(object).where(value.notna(), None).to_dict()
    if is_pandas_instance(value):
        return READER_BY_PART[part](Grid.from_frame(value, key))
    if isinstance(value, os.PathLike):
        content, name = read_file(value)
        return read_part(content, name, part, Limits())
    return value


def load_saved_reward(source: Any) -> SavedReward:
    """Load a reward from any of its forms. A string is a file path."""
    if isinstance(source, str):
        source = Path(source)
    return SavedReward.read(load_part("reward", source))


def unwrap_reply(document: Any) -> Any:
    """Return the reply inside a finished job or a `deadline_exceeded` error, or else `document` itself."""
    if isinstance(document, dict):
        for key in "result", "best":
            if is_reply(document.get(key)):
                return document[key]
    return document


@pause_garbage_collection()
def read_part(content: bytes, name: str, part: str, limits: Limits) -> Any:
    """Parse the file `name` as `part` of a request: "policy", "features", "reward" or "potential"."""
    if is_json(content, name):
        return unwrap_reply(parse_json(content, name, limits))
    container = open_container(content, name, limits)
    if isinstance(container, NamedArrays):
        if part == "reward":
            return read_array_reward(container, name)
        raise build_input_error(name, f"expected the {part} as JSON, CSV or xlsx")
    visible_grids = [grid for grid in container if not grid.is_hidden]
    grid_by_part = _find_part_sheets(container, name)
    grid = visible_grids[0] if len(visible_grids) == 1 else grid_by_part.get(part)
    if grid is None:
        raise build_input_error(name, f"has several sheets; title one of them {quote_value(part)}")
    return READER_BY_PART[part](grid)


@pause_garbage_collection()
def read_request(content: bytes, name: str, options: ConvertOptions, limits: Limits) -> dict[str, Any]:
    """Parse the file `name`, which holds a request or a model, as a request. `options` override the file's values."""
    if is_json(content, name):
        return read_json_request(parse_json(content, name, limits), name, options)
    container = open_container(content, name, limits)
    if isinstance(container, NamedArrays):
        table, attributes = read_array_model(container, name, options.layout)
        return {"mdp": _build_mdp(table, attributes, options, limits)}
    return _read_grid_request(container, name, options, limits)


def is_frame_source(source: object) -> bool:
    """Return whether `source` is a DataFrame, or a non-empty mapping of sheet titles to DataFrames."""
    if isinstance(source, Mapping):
        return bool(source) and all(map(is_pandas_instance, source.values()))
    return is_pandas_instance(source)


@pause_garbage_collection()
def read_frame_request(source: Any, options: ConvertOptions, limits: Limits) -> dict[str, Any]:
    """Return the request for a DataFrame, or for a mapping of titles to DataFrames, which is read like a workbook."""
    if is_pandas_instance(source):
        grids = [Grid.from_frame(source, "mdp")]
    else:
        grids = [Grid.from_frame(frame, f"mdp[{quote_value(title)}]", str(title)) for title, frame in source.items()]
    return _read_grid_request(grids, "mdp", options, limits)


def _read_grid_request(grids: list[Grid], name: str, options: ConvertOptions, limits: Limits) -> dict[str, Any]:
    """Return the request for the model in `grids`, with the policy and the features if they have sheets."""
    grid_by_part = _find_part_sheets(grids, name)
    model_grids = [grid for grid in grids if grid not in grid_by_part.values()]
    if not model_grids:
        raise build_input_error(name, "no sheet holds the transitions")
    table = read_sheet_model(model_grids, name)
    if "reward" in grid_by_part and "cost" in grid_by_part:
        raise build_input_error(
            name, "there are sheets of both rewards and costs; give one, such as the reward minus the cost"
        )
    if reward_grid := grid_by_part.get("reward") or grid_by_part.get("cost"):
        table = replace(table, reward_table=read_original_reward(reward_grid, is_cost="cost" in grid_by_part))
    parts = {part: READER_BY_PART[part](grid_by_part[part]) for part in ("policy", "features") if part in grid_by_part}
    return {"mdp": _build_mdp(table, {}, options, limits)} | parts


def _find_part_sheets(grids: list[Grid], name: str) -> dict[str, Grid]:
    """Return the grids that have a title in `SHEET_TITLE_ALIASES`, by standard name. A sole grid's title is ignored."""
    if len(grids) <= 1:
        return {}
    grid_by_part: dict[str, Grid] = {}
    for grid in grids:
        part = SHEET_TITLE_ALIASES.resolve_heading(grid.title)
        if not part:
            continue
        if part in grid_by_part:
            titles = quote_values([grid_by_part[part].title, grid.title])
            raise build_input_error(name, f"the sheets {titles} both mean {part}; keep one")
        grid.check_visible()
        grid_by_part[part] = grid
    return grid_by_part


def _build_mdp(table: TransitionTable, file_attributes: dict[str, Any], options: ConvertOptions, limits: Limits) -> Mdp:
    """Build the MDP of `table`, with `discount`, `terminal` and `start` from `options`, or else from the file."""
    attributes = file_attributes | options.mdp_overrides
    if "discount" not in attributes:
        raise build_input_error(
            "discount", f"{table.where} does not give one; pass the objective discount, such as 0.95"
        )
    return build_mdp(table, MdpAttributes.read(attributes), limits)
