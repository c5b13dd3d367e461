"""The OpenAPI document, and third-party clients and tools that use it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.servers import Server
from tests.support.oracle import ROOT
from tests.support.service import GRID


@pytest.fixture(scope="module")
def schema(server):
    return server.client.get("/openapi.json").json()


def iterate_objects(value):
    """Yield every object nested in a JSON value."""
    if isinstance(value, dict):
        yield value
        yield from iterate_objects(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from iterate_objects(item)


def normalize_reply(reply):
    """Round the floats of a reply, and clear the keys that vary between runs."""
    cleared_keys = {"stats": None, "version": None}
    return json.loads(
        json.dumps(reply), parse_float=lambda x: round(float(x), 3), object_hook=lambda x: x | cleared_keys
    )


def test_example_requests_return_the_example_replies(server, schema):
    """With WRITE_EXAMPLES=1, regenerate the example replies."""
    actual_replies = {}
    example_replies = {}
    for post in filter(None, (methods.get("post") for methods in schema["paths"].values())):
        name = post["operationId"]
        media_type, content = next(iter(post["requestBody"]["content"].items()))
        query = {parameter["name"]: parameter["example"] for parameter in post["parameters"] if "example" in parameter}
        body = {"json" if media_type == "application/json" else "content": content["example"]}
        actual_replies[name] = server.client.post(f"/v1/{name}", params=query, **body).raise_for_status().json()
        example_replies[name] = post["responses"]["200"]["content"]["application/json"]["example"]
    if os.environ.get("WRITE_EXAMPLES"):
        lines = ",\n".join(f'"{name}": {json.dumps(reply)}' for name, reply in actual_replies.items())
        (ROOT / "app/reward_designer_service/server/replies.json").write_text(f"{{\n{lines}\n}}\n")
    assert len(actual_replies) == 7
    assert actual_replies["tune"].keys() == example_replies.pop("tune").keys()  # its result depends on the elapsed time
    assert normalize_reply(example_replies) == normalize_reply({name: actual_replies[name] for name in example_replies})


def test_every_property_has_a_description_and_standard_keywords(schema):
    nested_schemas = list(iterate_objects(schema["components"]))
    properties = [item for nested in nested_schemas for item in nested.get("properties", {}).items()]
    assert len(properties) > 200
    assert [name for name, definition in properties if not definition.get("description")] == []
    assert not any({"gt", "ge", "lt", "le"} & nested.keys() for nested in nested_schemas)
    assert sum("gymnasium" in nested.get("properties", ()) for nested in nested_schemas) == 1
    responses = schema["paths"]["/v1/design"]["post"]["responses"]
    assert "Location" in responses["202"]["headers"]
    assert "Retry-After" in responses["503"]["headers"]


def test_generated_python_client_designs_a_reward(server, tmp_path):
    arguments = ["generate", "--url", f"{server.url}/openapi.json", "--meta", "none", "--output-path", "generated"]
    subprocess.run([sys.executable, "-m", "openapi_python_client", *arguments], cwd=tmp_path, check=True, timeout=120)
    program = f"""
from generated import Client, models
from generated.api.default import design
request = models.DesignRequest.from_dict({GRID!r})
assert isinstance(request.mdp, models.MdpSpec)
print(design.sync(client=Client({server.url!r}), body=request).subjective_discount)"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "0.9088\n"


def test_default_java_client_designs_a_reward(server, require_program, tmp_path):
    (tmp_path / "Design.java").write_text("""
        import java.net.URI; import java.net.http.*; import java.nio.file.Path;
        class Design { public static void main(String[] args) throws Exception {
            var request = HttpRequest.newBuilder(URI.create(args[0]))
                .POST(HttpRequest.BodyPublishers.ofFile(Path.of(args[1]))).build();
            System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
        } }""")
    java = require_program(shutil.which("java"), "default-jdk-headless")
    arguments = [java, tmp_path / "Design.java", f"{server.url}/v1/design", ROOT / "examples/grid.json"]
    assert json.loads(subprocess.check_output(arguments, timeout=120))["subjective_discount"] == 0.9088


@pytest.mark.service
def test_schemathesis_finds_no_schema_violation(tmp_path):
    # 504 is the documented response to the very short time limits that Schemathesis generates.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "4xx", "504"]'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks},response_headers_conformance,unsupported_method --max-examples 25 --seed 1"
    with Server(tmp_path, workers=2, max_time_limit=0.3, max_job_time_limit=0.3) as server:
        arguments = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options.split()]
        completed = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path, timeout=900)
    assert completed.returncode == 0, completed.stdout[-6000:]
