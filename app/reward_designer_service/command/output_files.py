"""The files that the options --save, --report, --weights and --payouts write."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import reward_designer as rd
from reward_designer.schema import build_input_error
from reward_designer_service.command import terminal

WRITER_BY_OPTION: dict[str, Callable[[Any, Path], object]] = {
    "save": lambda reward, path: reward.save(path),
    "report": lambda outcome, path: path.write_text(rd.to_html(outcome), encoding="utf-8"),
    "weights": lambda reward, path: path.write_text(rd.to_csv(reward), encoding="utf-8"),
    "payouts": lambda reward, path: path.write_text(rd.to_csv(reward, payouts=True), encoding="utf-8"),
}


def validate_output_paths(output_paths: dict[str, Path], input_options: dict[str, Any]) -> None:
    """Raise `InvalidInput` if an output path is not writable, or would overwrite an input or another output."""
    named_rewards = dict(input_options.get("rewards", []))
    input_values = [*input_options["sources"], *input_options.values(), *named_rewards.values()]
    used_paths = {Path(value).resolve() for value in input_values if isinstance(value, str | Path)}
    for option, path in output_paths.items():
        if path.resolve() in used_paths:
            raise build_input_error(f"--{option}", f"{path} is also an input or another output; choose another name")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise build_input_error(f"--{option}", f"{path} cannot be written")
        used_paths.add(path.resolve())


def write_output_files(output_paths: dict[str, Path], outcome: Any) -> bool:
    """Write `outcome` to the path of each option. At the first failure, print the error and return False."""
    for option, path in output_paths.items():
        try:
            WRITER_BY_OPTION[option](outcome, path)
        except OSError as error:
            terminal.print_error(build_input_error(f"--{option}", f"{path} cannot be written ({error.strerror})"))
            return False
    return True
