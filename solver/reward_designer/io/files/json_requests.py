"""Conversion of a parsed JSON file, which holds a request or only a model, to a request."""

from typing import Any

from reward_designer.errors import build_input_error, quote_value
from reward_designer.io.files.variable_names import JSON_MODEL_ALIASES, standardize_keys
from reward_designer.io.inputs.arrays import infer_layout, read_array
from reward_designer.schema.requests import ConvertOptions, MdpSpec, Model


def read_json_request(document: Any, name: str, options: ConvertOptions) -> dict[str, Any]:
    """Return the request for `document`: a request, a model, or a list of transitions.

    `options` override the discount, the terminal states and the start distribution of each model.
    """
    if isinstance(document, list) and document and isinstance(document[0], dict | list):
        document = {"transitions": document}
    if not isinstance(document, dict):
        raise build_input_error(name, f"expected an object, not {quote_value(document)}")
    is_request = "mdp" in document or "models" in document
    request = document if is_request else _wrap_model(document, name, options)
    models = request["models"] if isinstance(request.get("models"), list) else [request]
    for model in models:
        if isinstance(model, dict) and isinstance(model.get("mdp"), dict):
            model["mdp"] |= options.mdp_overrides
    return request


def _wrap_model(document: dict[str, Any], name: str, options: ConvertOptions) -> dict[str, Any]:
    """Return the request for a top-level `mdp` object, whose keys may be aliases such as "gamma" and "P"."""
    mdp = standardize_keys(document, JSON_MODEL_ALIASES, name)
    if mdp.keys().isdisjoint(MdpSpec.model_fields):
        raise build_input_error(
            name, f"holds no model; expected the key mdp or transitions, not {quote_value(list(document))}"
        )
    request_fields = {key: mdp.pop(key) for key in Model.model_fields if key in mdp}
    if isinstance(mdp.get("start"), str | int):
        mdp["start"] = [mdp["start"]]
    if _compute_list_depth(mdp.get("transitions")) == 3:
        probabilities = read_array(mdp.pop("transitions"), f"{name}.transitions")
        layout = options.layout or mdp.pop("layout", None) or infer_layout(probabilities)
        mdp["dense"] = {"probabilities": probabilities, "rewards": mdp.pop("rewards", None)}
        if layout:
            mdp["dense"]["layout"] = layout
    return {"mdp": mdp} | request_fields


def _compute_list_depth(value: Any) -> int:
    """Return the nesting depth of `value` along the first item of each list."""
    return 1 + _compute_list_depth(value[0]) if isinstance(value, list) and value else 0
