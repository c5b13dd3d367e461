"""The operations, run in this process."""

from collections.abc import Mapping
from typing import Any

from reward_designer.api.calls import Calls
from reward_designer.budget import Budget, BudgetExpired
from reward_designer.errors import build_input_error
from reward_designer.io.files.containers import parse_json
from reward_designer.io.files.loading import load_parts, pause_garbage_collection
from reward_designer.operations import OPERATIONS
from reward_designer.schema.arguments import OnProgress
from reward_designer.schema.errors import DeadlineExceeded
from reward_designer.schema.replies import Reply


class Library(Calls):
    """The implementation of the package's functions `design`, `audit` and so on."""

    def _perform(
        self, name: str, request: Mapping[str, Any] | bytes, progress: OnProgress | None, budget: Budget | None = None
    ) -> Reply:
        budget = budget or Budget(on_progress=progress)
        operation = OPERATIONS[name]
        with pause_garbage_collection():
            keys = parse_json(request, "body", budget.limits) if isinstance(request, bytes) else load_parts(request)
        validated = operation.request.read(keys)
        max_seconds = budget.limits.seconds
        budget.seconds = validated.time_limit or min(budget.seconds, max_seconds)
        if budget.seconds > max_seconds:
            raise build_input_error(
                "time_limit", f"{budget.seconds:g} is above this server's limit of {max_seconds:g} s"
            )
        try:
            budget.report_progress("read", "Reading the model")
            reply: Reply = operation.run(validated, budget)
        except BudgetExpired as error:
            raise DeadlineExceeded(str(error)) from None
        return reply


def perform(name: str, request: Mapping[str, Any] | bytes, budget: Budget | None = None) -> Reply:
    """Run the operation `name` on a request's keys or its JSON, within `budget`. This is how a service calls it."""
    return _library._perform(name, request, None, budget)


_library = Library()
audit = _library.audit
design = _library.design
frontier = _library.frontier
shape = _library.shape
simulate = _library.simulate
tune = _library.tune
