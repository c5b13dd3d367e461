"""The signatures and docstrings of the library's functions."""

import doctest
import inspect
import re

import pytest

import reward_designer as rd
from tests.support.oracle import load_example

LOAD_PARAMETERS = {"discount", "terminal", "start", "layout", "own_reward"}
FUNCTION_NAMES = [*rd.OPERATIONS, "load", "convert", "from_arrays", "from_pairs"]


@pytest.mark.parametrize("name", rd.OPERATIONS)
def test_signature_matches_request_schema_and_client(name):
    parameters = inspect.signature(getattr(rd, name)).parameters
    fields = rd.OPERATIONS[name].request.model_fields
    assert parameters.keys() == fields.keys() | LOAD_PARAMETERS | {"progress"}
    assert parameters == inspect.signature(getattr(rd.Client("http://127.0.0.1"), name)).parameters
    for field in fields:
        assert parameters[field].default is None  # so that the model's file, or else the schema, supplies the value


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_parameters_are_annotated_and_documented(name):
    function = getattr(rd, name)
    entries = re.findall(r"^    ([\w, *]+):", inspect.getdoc(function), re.MULTILINE)
    documented_names = re.findall(r"\w+", " ".join(entries))
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.name in documented_names
        assert parameter.annotation is not parameter.empty


@pytest.mark.parametrize("name", [*FUNCTION_NAMES, "load_reward"])
def test_docstring_example_passes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(rd, name).__doc__, {"rd": rd}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.failed == 0
    assert results.attempted > 0


def test_misspelled_keyword_is_invalid_input():
    with pytest.raises(rd.InvalidInput, match="min_gpa: unknown key; did you mean 'min_gap'"):
        rd.design(**load_example("grid"), min_gpa=1)
