"""The command's entry point. It imports the library and the server only after the arguments are parsed."""

import gc
import io
import os
import signal
import sys
from typing import Any

from reward_designer_service.command.arguments import build_parser
from reward_designer_service.command.exit_status import EXIT_INVALID_INPUT, EXIT_SUCCESS


def main(argv: list[str] | None = None) -> int:
    """Run the command with the arguments `argv` (by default `sys.argv[1:]`), and return its exit status."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # on Windows, files and pipes default to the locale's code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are small or sparse, so threads only add overhead
    if command == "serve":
        return _run_server(options)
    _install_signal_handlers()
    gc.disable()  # garbage collection during the imports would take a fifth of a short run
    from reward_designer_service.command.execution import run_operation

    gc.freeze()
    gc.enable()
    exit_status = run_operation(command, options)
    gc.freeze()  # shortens the collection at interpreter shutdown
    return exit_status


def _install_signal_handlers() -> None:
    """Make SIGINT, SIGTERM and SIGPIPE terminate the process without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would not interrupt a native solver
    if os.getpid() == 1:  # a container's init process has no default signal actions
        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(signal_number, lambda received_signal, _: os._exit(128 + received_signal))
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def _run_server(options: dict[str, Any]) -> int:
    """Run the HTTP service until it stops, and return the exit status. `options` override the settings."""
    if sys.platform == "win32":
        print("error: The service does not run on Windows; use its Docker image, or WSL.", file=sys.stderr)
        return EXIT_INVALID_INPUT
    from pydantic import ValidationError

    from reward_designer_service.server.app import serve
    from reward_designer_service.server.machine import StartupError
    from reward_designer_service.server.settings import ENV_PREFIX, Settings

    try:
        serve(Settings(**options))
    except ValidationError as error:
        details = error.errors()[0]
        print(f"error: {ENV_PREFIX}{str(details['loc'][0]).upper()}: {details['msg']}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except StartupError as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    return EXIT_SUCCESS
