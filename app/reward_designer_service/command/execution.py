"""Execution of one operation: build the request, run it, print the outcome and write the output files."""

from pathlib import Path
from typing import Any

import reward_designer as rd
from reward_designer_service.command import terminal
from reward_designer_service.command.exit_status import EXIT_FAILURE, EXIT_INVALID_INPUT, EXIT_SUCCESS
from reward_designer_service.command.output_files import WRITER_BY_OPTION, validate_output_paths, write_output_files
from reward_designer_service.command.request import build_request
from reward_designer_service.problems import ProblemDetails


def run_operation(operation: str, options: dict[str, Any]) -> int:
    """Run `operation` with the parsed command-line `options`, which it consumes, and return the exit status."""
    prints_json = options.pop("json", False)
    output_paths = {option: options.pop(option) for option in WRITER_BY_OPTION if option in options}
    try:
        validate_output_paths(output_paths, options)  # before the operation, which may take long
        with terminal.display_progress() as on_progress:
            request = build_request(operation, options)
            if operation == "convert":
                print(rd.convert(request).model_dump_json())
                return EXIT_SUCCESS
            reply = rd.perform(operation, request, rd.Budget(on_progress=on_progress))
    except rd.RewardDesignerError as error:
        return _handle_error(error, output_paths, prints_json)

    if prints_json:
        print(reply.model_dump_json())
    else:
        terminal.print_summary(rd.summarise(reply))
    if not write_output_files(output_paths, reply):
        return EXIT_INVALID_INPUT
    if isinstance(reply, rd.Audit) and not reply.correct:
        return EXIT_FAILURE
    return EXIT_SUCCESS


def _handle_error(error: rd.RewardDesignerError, output_paths: dict[str, Path], prints_json: bool) -> int:
    """Print `error`, write its report and after a timeout the best design, and return the exit status."""
    if prints_json:
        print(ProblemDetails.from_error(error).model_dump_json())
    else:
        terminal.print_error(error)
    if isinstance(error, rd.InvalidInput | rd.TooLarge):
        return EXIT_INVALID_INPUT
    reward_paths = dict(output_paths)
    report_path = reward_paths.pop("report", None)
    if report_path and not write_output_files({"report": report_path}, error):
        return EXIT_INVALID_INPUT
    if isinstance(error, rd.DeadlineExceeded) and error.best and not write_output_files(reward_paths, error.best):
        return EXIT_INVALID_INPUT
    return EXIT_FAILURE
