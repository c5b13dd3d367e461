"""The command's argument parser. It does not import the library, so that `--help` is fast."""

import argparse
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

FEATURE_DOMAINS = ("state", "next_state", "state_action", "transition")
OPERATION_HELP = {
    "design": "find the reward with the largest action gap, at the minimum subjective discount or a fixed one",
    "audit": "check whether a reward teaches the policy; fails if it does not",
    "shape": "add potential-based shaping to a reward, or test whether a bonus is potential-based",
    "frontier": "find the largest action gap at each of several subjective discounts",
    "simulate": "run a learner on several rewards",
    "tune": "find the verified reward on which a learner performs best; use it for training",
    "convert": "print a file or an environment as a JSON request",
}
LEARNER_OPTIONS: dict[str, tuple[type, str]] = {  # field of `Learner` → (type, help)
    "algorithm": (str, "q_learning (the default) or r_max"),
    "steps": (int, "steps per run (100 per state-action pair)"),
    "runs": (int, "number of independent runs (30)"),
    "seed": (int, "random seed (0)"),
    "alpha": (float, "step size (0.1)"),
    "epsilon": (float, "probability of a random action (0.1)"),
    "initial_q": (float, "initial Q-value (0)"),
    "known_after": (int, "R-max's visits until a state-action pair is known (5)"),
    "episode_limit": (int, "steps after which an episode is truncated (1000)"),
}


def build_parser() -> argparse.ArgumentParser:
    """Build the parser, with a subcommand for each operation and one for `serve`."""
    root_parser = argparse.ArgumentParser(
        prog="reward-designer",
        description="Design rewards that provably teach a policy.",
        epilog="Exit status: 0 on success, 1 if no reward was found or an audit fails, 2 on invalid input.",
    )
    root_parser.add_argument("--version", action="version", version=version("reward-designer"))
    subparsers = root_parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for operation, help_text in OPERATION_HELP.items():
        # Omitted options get no default, so that they do not override the keys of a request file.
        subparser = subparsers.add_parser(
            operation, help=help_text, description=help_text, argument_default=argparse.SUPPRESS
        )
        _add_model_options(subparser)
        if operation != "convert":
            _add_request_options(subparser, operation)
        if operation in ("frontier", "simulate", "tune"):
            _add_learner_options(subparser)
        _add_output_options(subparser, operation)
    serve_parser = subparsers.add_parser("serve", help="run the HTTP service", argument_default=argparse.SUPPRESS)
    serve_parser.add_argument("--host", help="the address to listen on (127.0.0.1)")
    serve_parser.add_argument("--port", type=int, help="the port to listen on (8000)")
    return root_parser


def _make_path_parser(*keywords: str) -> Callable[[str], str | Path]:
    """Return an argument type that passes `keywords` through, and converts any other text to a `Path`."""
    return lambda text: text if text in keywords else Path(text)


def _parse_features(text: str) -> dict[str, str] | Path:
    """Parse `--features` as a feature domain, or otherwise as a path."""
    return {"on": text} if text in FEATURE_DOMAINS else Path(text)


def _parse_assignment(text: str) -> tuple[str, str]:
    """Split NAME=VALUE at the first equals sign."""
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _add_model_options(subparser: argparse.ArgumentParser) -> None:
    """Add the arguments that specify the MDP, the policy and the features."""
    subparser.add_argument(
        "sources",
        nargs="+",
        metavar="FILE",
        help="a JSON request (- for standard input), a CSV, xlsx, npz or MATLAB file, or a Gymnasium id; "
        "several models get one reward",
    )
    add_option = subparser.add_argument_group("model").add_argument
    add_option("--discount", type=float, help="the objective discount")
    add_option("--terminal", nargs="+", action="extend", metavar="STATE", help="the terminal states")
    add_option("--start", nargs="+", action="extend", metavar="STATE", help="the start states")
    add_option("--layout", choices=["SAS", "ASS", "SSA"], help="the axis order of an array")
    add_option("--own-reward", type=Path, metavar="FILE", help="the model's own reward, if it is in a separate file")
    add_option("--env-arg", type=_parse_assignment, action="append", metavar="NAME=VALUE", help="for gymnasium.make")
    add_option(
        "--policy",
        type=_make_path_parser("optimal", "observed"),
        metavar="FILE",
        help='JSON, CSV or xlsx; "optimal" (the default without a request); or "observed", for a log',
    )
    add_option(
        "--features",
        type=_parse_features,
        metavar="FILE",
        help=f"JSON, CSV or xlsx; or one of {', '.join(FEATURE_DOMAINS)}",
    )


def _add_request_options(subparser: argparse.ArgumentParser, operation: str) -> None:
    """Add an option for each key of the request of `operation`."""
    add_option = subparser.add_argument_group("request").add_argument
    reward_argument: dict[str, Any] = {"type": _make_path_parser("own"), "metavar": "FILE"}
    default_gap = "any above 0" if operation == "audit" else "0.01"
    default_time_limit = "60" if operation == "tune" else "none"
    add_option("--min-gap", type=float, metavar="GAP", help=f"the minimum acceptable action gap ({default_gap})")
    add_option("--time-limit", type=float, metavar="SECONDS", help=f"the time limit ({default_time_limit})")
    if operation in ("design", "tune", "frontier"):
        add_option("--bounds", nargs=2, type=float, metavar=("LOWER", "UPPER"), help="for every weight (-1 1)")
        add_option(
            "--signs",
            type=_parse_assignment,
            nargs="+",
            action="extend",
            metavar="FEATURE=SIGN",
            help="1 or -1, by weight",
        )
        default_discount = "0.999 if feasible" if operation == "tune" else "the objective discount"
        add_option(
            "--safe-up-to",
            type=float,
            metavar="DISCOUNT",
            help=f"require the gap up to this discount ({default_discount})",
        )
    if operation in ("design", "tune", "audit"):
        add_option(
            "--max-return-lost",
            type=float,
            metavar="RETURN",
            help="accept any policy that loses at most this own return",
        )
    if operation in ("design", "tune", "audit", "shape"):
        add_option("--subjective-discount", type=float, metavar="DISCOUNT", help="prove the gap from this discount up")
    if operation in ("design", "tune"):
        add_option(
            "--tolerance", type=float, help="the tolerance of the minimum discount (1e-4; 0.01 for large models)"
        )
        add_option("--closest-to", **reward_argument, help='repair this reward, or "own", with the minimum change')
        add_option("--max-nonzero", type=int, metavar="COUNT", help="the maximum number of nonzero weights")
        add_option("--include", nargs="+", action="extend", choices=["payouts", "feature_expectations", "holds_up_to"])
    if operation in ("audit", "shape"):
        add_option(
            "--reward", **reward_argument, help="a saved reward, or a table of weights or payouts (the model's own)"
        )
    if operation == "shape":
        add_option(
            "--potential",
            type=_make_path_parser("distance", "optimal"),
            metavar="FILE",
            help='values by state, "distance" or "optimal"',
        )
        add_option("--goal", nargs="+", action="extend", metavar="STATE", help='the goal states for "distance"')
        add_option("--scale", type=float, help="multiplies the potential or the bonus (1)")
        add_option("--bonus", **reward_argument, help="a bonus to add and to test")
    if operation == "frontier":
        add_option("--discounts", nargs="+", type=float, metavar="X", help="discounts, or their number (10)")
    if operation == "simulate":
        add_option(
            "--reward",
            dest="rewards",
            type=_parse_assignment,
            action="append",
            metavar="NAME=FILE",
            help='FILE may be "own"',
        )
    if operation == "tune":
        add_option("--objective", choices=["regret", "mistakes"], help="the metric to minimize (regret)")
        add_option("--candidates", type=int, metavar="COUNT", help="the maximum number of rewards to evaluate")


def _add_learner_options(subparser: argparse.ArgumentParser) -> None:
    """Add an option for each field of `Learner`."""
    group = subparser.add_argument_group("learner")
    for key, (value_type, help_text) in LEARNER_OPTIONS.items():
        group.add_argument("--" + key.replace("_", "-"), type=value_type, help=help_text)


def _add_output_options(subparser: argparse.ArgumentParser, operation: str) -> None:
    """Add the options that select the output format and the output files of `operation`."""
    add_option = subparser.add_argument_group("output").add_argument
    add_option("--json", action="store_true", help="print the reply as the service returns it")
    if operation != "convert":
        add_option("--report", type=Path, metavar="FILE", help="write the report, as HTML")
    if operation in ("design", "tune"):
        add_option("--weights", type=Path, metavar="FILE", help="write the weights, as CSV")
    if operation in ("design", "tune", "shape"):
        add_option("--save", type=Path, metavar="FILE", help="write the reward, as JSON, for --reward and the wrapper")
        add_option("--payouts", type=Path, metavar="FILE", help="write the reward of each transition, as CSV")
