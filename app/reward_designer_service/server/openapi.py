"""The OpenAPI document. Workers parse the request bodies, so FastAPI cannot infer their schemas."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from reward_designer import OPERATIONS, Converted
from reward_designer_service import problems
from reward_designer_service.server.jobs import Job

type JsonObject = dict[str, Any]

API_DESCRIPTION = """Send a tabular MDP and a target policy; get a reward that is proven to teach it.

- **Label**: the name of a state or an action, as an integer or as text.
- **Target**: the actions that `policy` allows in each state. The others are forbidden.
- **Own reward**: the original reward on the MDP's transitions, if any.
- **Feature, weight**: a reward is a weighted sum of features. By default each state is a feature.
- **Objective discount**: the MDP's `discount`.
- **Action gap**: for a reward and a discount, the minimum over states of the Q-value of the best allowed action minus
  that of the best forbidden action. A reward teaches the target where its gap is above 0.
- **Subjective discount**: the smallest discount from which the gap is at least `min_gap`, up to the objective discount.
- **Regret**: a learner's normalized loss of return during training, from 0 (optimal from the start) to 1 (random).

Use `tune` for a reward to train on, `design` for the minimum subjective discount, and `audit` to check a reward.
For work of more than a minute, send `Prefer: respond-async` and poll the job. Errors are RFC 9457 problem details.
"""
_EXAMPLE_REQUEST = {
    "mdp": {
        "discount": 0.95,
        "transitions": [
            ["hall", "go", "door", 0.9, 1],
            ["hall", "go", "hall", 0.1, 0],
            ["hall", "wait", "hall", 1.0, 0],
        ],
        "terminal": ["door"],
        "start": ["hall"],
    },
    "policy": {"hall": "go"},
}
_EXAMPLE_CSV = "state,action,next_state,probability,reward\nhall,go,door,1,1\ndoor,go,hall,1,0\nhall,wait,hall,1,0\n"
_EXAMPLE_KEYS_BY_OPERATION: dict[str, dict[str, Any]] = {
    "shape": {"potential": "distance"},
    "frontier": {"discounts": 2},
    "simulate": {"rewards": {"own": "own", "step cost": {"hall": -1}}, "learner": {"steps": 20, "runs": 2}},
    "tune": {"candidates": 5, "learner": {"steps": 20, "runs": 2}},
}
_OPERATION_ERROR_STATUSES = sorted(set(problems.STATUS_BY_CODE.values()) - {404, 405})  # all but the routing errors
_JOB_ERROR_STATUSES = (401, 403, 404, 503)
_REF_TEMPLATE = "#/components/schemas/{model}"
_REPORT_CONTENT = {"text/html": {"schema": {"type": "string"}}}
_SECURITY: list[dict[str, list[str]]] = [{}, {"bearer": []}, {"apiKey": []}]


def describe_operation_route(name: str) -> JsonObject:
    """Return the documentation arguments of `add_api_route` for POST /v1/`name`."""
    parameters = [
        _describe_parameter("Prefer", "header", "respond-async: return 202 immediately, and run as a job."),
        _describe_parameter("Idempotency-Key", "header", "For a job: the same key and body return the same job."),
    ]
    reply_class: type[BaseModel]
    if name == "convert":
        description = "Convert a CSV, xlsx, JSON, npz or MATLAB file to a request."
        reply_class = Converted
        report_content = {}
        request_content: JsonObject = {
            "text/csv": {"schema": {"type": "string"}, "example": _EXAMPLE_CSV},
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        }
        parameters += _describe_convert_parameters()
    else:
        operation = OPERATIONS[name]
        description = operation.request.__doc__ or ""
        reply_class = operation.reply
        report_content = _REPORT_CONTENT
        example = _EXAMPLE_REQUEST | _EXAMPLE_KEYS_BY_OPERATION.get(name, {})
        request_content = {"application/json": {"schema": _create_reference(operation.request), "example": example}}
    location_header = _describe_header("Location", "The job's path.", "string")
    responses = {
        200: _describe_response("The reply, or with Accept: text/html its report.", reply_class, report_content),
        202: _describe_response("Accepted as a job.", Job) | location_header,
        **{status: describe_error(status, report_content) for status in _OPERATION_ERROR_STATUSES},
    }
    return {
        "operation_id": name,
        "summary": name,
        "description": description,
        "responses": responses,
        "openapi_extra": {
            "requestBody": {"required": True, "content": request_content},
            "parameters": parameters,
            "security": _SECURITY,
        },
    }


def describe_job_route(operation_id: str) -> JsonObject:
    """Return the documentation arguments of `add_api_route` for a method of /v1/jobs/{id}."""
    responses: dict[int | str, Any] = {200: _describe_response("The job.", Job, _REPORT_CONTENT)}
    for status in _JOB_ERROR_STATUSES:
        responses[status] = describe_error(status)
    responses["default"] = _describe_response("Any other error.", problems.ProblemDetails, None, problems.MEDIA_TYPE)
    return {"operation_id": operation_id, "responses": responses, "openapi_extra": {"security": _SECURITY}}


def describe_error(status: int, extra_content: JsonObject | None = None) -> JsonObject:
    """Return the Response Object of an error `status`. Its description lists the error codes with that status."""
    *other_codes, last_code = (code for code, code_status in problems.STATUS_BY_CODE.items() if code_status == status)
    description = f"{', '.join(other_codes)} or {last_code}" if other_codes else last_code
    response = _describe_response(description, problems.ProblemDetails, extra_content, problems.MEDIA_TYPE)
    if status == 503:
        response |= _describe_header("Retry-After", "Seconds to wait.", "integer")
    return response


def complete_document(document: JsonObject) -> None:
    """Add the components, which FastAPI cannot infer, and the example replies, whose nulls it would drop."""
    document["components"] = _build_components()
    example_replies = json.loads(Path(__file__).with_name("replies.json").read_text())
    for name, reply in example_replies.items():
        response = document["paths"][f"/v1/{name}"]["post"]["responses"]["200"]
        response["content"]["application/json"]["example"] = reply


def _build_components() -> JsonObject:
    models: list[type[BaseModel]] = []
    for operation in OPERATIONS.values():
        models += [operation.request, operation.reply]
    models += [Converted, Job, problems.ProblemDetails]
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REF_TEMPLATE)
    security_schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    return {"schemas": schemas["$defs"], "securitySchemes": security_schemes}


def _describe_convert_parameters() -> list[JsonObject]:
    states_schema = {"type": "array", "items": {"type": "string"}}
    layout_schema = {"type": "string", "enum": ["SAS", "ASS", "SSA"]}
    part_schema = {"type": "string", "enum": ["policy", "features", "reward", "potential"]}
    discount = _describe_parameter("discount", "query", "Required, unless the file specifies it.", {"type": "number"})
    return [
        discount | {"example": 0.95},
        _describe_parameter("terminal", "query", "The terminal states.", states_schema),
        _describe_parameter("start", "query", "The initial states.", states_schema),
        _describe_parameter("layout", "query", "The axis order of a transition array.", layout_schema),
        _describe_parameter("part", "query", "The request key that the file holds instead of a model.", part_schema),
    ]


def _create_reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REF_TEMPLATE.format(model=model.__name__)}


def _describe_parameter(name: str, location: str, description: str, schema: JsonObject | None = None) -> JsonObject:
    return {"name": name, "in": location, "description": description, "schema": schema or {"type": "string"}}


def _describe_response(
    description: str,
    model: type[BaseModel],
    extra_content: JsonObject | None = None,
    media_type: str = "application/json",
) -> JsonObject:
    content = {media_type: {"schema": _create_reference(model)}, **(extra_content or {})}
    return {"description": description, "content": content}


def _describe_header(name: str, description: str, json_type: str) -> JsonObject:
    return {"headers": {name: {"description": description, "schema": {"type": json_type}}}}
