"""The base class of requests, and the translation of pydantic's validation errors to `InvalidInput`."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from reward_designer.errors import InvalidInput, build_input_error, quote_value, suggest_spelling
from reward_designer.tolerances import MAX_DISCOUNT

MAX_QUOTED_KEY_LENGTH = 60


class Schema(BaseModel):
    """An immutable input object with strict types, finite numbers and no unknown keys."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def read(cls, data: Any, where: str = "") -> Self:
        """Validate `data`, or raise `InvalidInput` for its first error. `where` prefixes the error's location."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _convert_validation_error(error, cls, where) from None


def _convert_validation_error(error: ValidationError, schema: type[Schema], prefix: str) -> InvalidInput:
    """Return an `InvalidInput` for the most informative entry of `error`."""
    # A misspelled key causes both an unknown-key and a missing-key error. Report the unknown key.
    details = min(error.errors(include_url=False), key=lambda details: details["type"] != "extra_forbidden")
    segments = (f"[{key}]" if isinstance(key, int) else f".{key[:MAX_QUOTED_KEY_LENGTH]}" for key in details["loc"])
    where = (prefix + "".join(segments)).lstrip(".") or "request"
    if details["type"] == "extra_forbidden":
        suggestion = suggest_spelling(details["loc"][-1], _collect_keys(schema))
        return build_input_error(where, f"unknown key{suggestion}")
    if details["type"] == "missing":
        return build_input_error(where, "this key is required")
    if details.get("ctx", {}).get("le") == MAX_DISCOUNT and details["input"] <= 1:
        return build_input_error(
            where,
            f"{details['input']} is above the limit; use {MAX_DISCOUNT}. That discounts a reward by 1% after 100 steps "
            "and by 10% after 1,000, so an action with a slightly higher but later return may become suboptimal",
        )
    expected = "expected an object" if details["type"] == "model_type" else details["msg"].replace("Input ", "")
    return build_input_error(where, f"{expected}, not {quote_value(details['input'])}")


def _collect_keys(schema: type[Schema]) -> set[str]:
    """Return the field names of `schema` and of all schemas nested in it."""
    json_schema = schema.model_json_schema()
    definitions = [json_schema, *json_schema.get("$defs", {}).values()]
    return {key for definition in definitions for key in definition.get("properties", ())}
