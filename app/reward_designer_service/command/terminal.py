"""Terminal output: summaries, errors and progress. Labels are printed as plain text, never as markup."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import monotonic
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

import reward_designer as rd

MAX_TABLE_ROWS = 20
REDIRECTED_CONSOLE_WIDTH = 200  # columns
VERDICT_STYLES = {True: "bold green", False: "bold red", None: "bold"}  # by `Summary.good`
LOG_INTERVAL_SECONDS = 5  # between progress lines, if standard error is not a terminal

type ProgressCallback = Callable[[rd.Progress], None]


def _create_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = REDIRECTED_CONSOLE_WIDTH
    return console


def print_summary(summary: rd.Summary, stderr: bool = False) -> None:
    """Print `summary`, with the first `MAX_TABLE_ROWS` rows of each table."""
    console = _create_console(stderr)
    console.print(summary.verdict, style=VERDICT_STYLES[summary.good], soft_wrap=True)
    if summary.remark:
        console.print(summary.remark, soft_wrap=True)
    if summary.next_step:
        console.print(f"Next: {summary.next_step}", soft_wrap=True)
    if summary.facts:
        console.print()
    name_width = max(map(len, summary.facts), default=0)
    for name, value in summary.facts.items():
        console.print(f"  {name:{name_width}}  {value}", soft_wrap=True)
    for table in summary.tables:
        columns = [Column(table.headings[0], overflow="fold")]
        columns += [Column(heading, justify="right", overflow="fold") for heading in table.headings[1:]]
        rich_table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows[:MAX_TABLE_ROWS]:
            rich_table.add_row(*row)
        title = table.title
        if rich_table.row_count < table.total:
            title += f" ({rich_table.row_count} of {table.total:,})"
        console.print(f"\n{title}", style="bold")
        console.print(rich_table)


def _format_option(key: str, value: Any) -> str:
    """Format a request key and its value as a command-line option."""
    if key == "signs":
        return shlex.join(["--signs", *(f"{name}={sign}" for name, sign in value.items())])
    if key == "features":
        return f"--features {value['on']}"
    return f"--{key.replace('_', '-')} {value}"


def print_error(error: rd.RewardDesignerError) -> None:
    """Print `error` to standard error, with its conflicting constraints or its best design if it has any."""
    tables = rd.summarise(error).tables if isinstance(error, rd.NoRewardExists) else []
    message = f"{error.code}: {error.format_detail(_format_option)}"
    print_summary(rd.Summary(good=False, verdict=message, tables=tables), stderr=True)
    if isinstance(error, rd.DeadlineExceeded) and error.best:
        print_summary(rd.summarise(error), stderr=True)


def display_progress() -> AbstractContextManager[ProgressCallback]:
    """Return a context with a callback that shows progress on standard error: a bar in a terminal, else log lines."""
    console = _create_console(stderr=True)
    if console.is_terminal:
        return _display_progress_bar(console)
    return nullcontext(_make_progress_logger(console))


def _make_progress_logger(console: Console) -> ProgressCallback:
    """Return a callback that prints at most one message every `LOG_INTERVAL_SECONDS`."""
    last_log_time = monotonic()

    def log_progress(update: rd.Progress) -> None:
        nonlocal last_log_time
        if monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = monotonic()
            console.print(update.message)

    return log_progress


@contextmanager
def _display_progress_bar(console: Console) -> Iterator[ProgressCallback]:
    """Show a transient progress bar, and yield the callback that updates it."""
    from rich import progress

    columns = [
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(20),
        progress.TimeElapsedColumn(),
    ]
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task_id = bar.add_task("Reading the model", total=None)

        def update_bar(update: rd.Progress) -> None:
            if update.fraction is not None:
                bar.update(task_id, description=update.message, total=1, completed=update.fraction)
            elif bar.tasks[0].total is None:  # once a stage reports fractions, ignore the messages of its substeps
                bar.update(task_id, description=update.message)

        yield update_bar
