"""The web page, in Chromium."""

import json
import re
import subprocess

import gymnasium
import numpy as np
import pytest
from playwright.sync_api import expect

import reward_designer as rd
from benchmarks import families
from benchmarks.servers import Server
from tests.support.oracle import ROOT, load_example
from tests.support.service import submit_job, wait_for_job

MACHINE_CSV = (ROOT / "examples/machine.csv").read_text()
OVERLOAD_CSV = """state,action,next_state,probability,reward
running,regulate,running,1,-0.1
running,overload,tripped,1,-10
tripped,,,,"""
SLOW_TUNE = json.dumps(load_example("grid") | {"learner": {"steps": 800_000_000, "runs": 2}, "time_limit": 600})


@pytest.fixture
def page(tab, server):
    tab.goto(server.url)
    return tab


def upload_file(page, name, content, input_id="file"):
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files(f"#{input_id}", {"name": name, "mimeType": "text/plain", "buffer": buffer})


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def expect_verdict(page):
    return expect(page.frame_locator("#report").locator("h1"))


def expect_alert(page):
    return expect(page.get_by_role("alert"))


def download_file(page, button_name, output_directory):
    with page.expect_download() as download_info:
        click_button(page, button_name)
    path = output_directory / download_info.value.suggested_filename
    download_info.value.save_as(path)
    return path


def upload_models(page, contents_by_name):
    files = [
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in contents_by_name.items()
    ]
    page.set_input_files("#file", files)


def create_chain_csv(length, has_rewards=True):
    """Return a chain whose state `length` has no rows, and so must be listed as terminal."""
    rows = [["state", "action", "next_state", "probability", "reward"]]
    for state in range(length):
        rows += [[state, "right", state + 1, 1, int(state + 1 == length)], [state, "left", max(state - 1, 0), 1, 0]]
    return "\n".join(",".join(map(str, row if has_rewards else row[:4])) for row in rows)


def submit_and_capture_request(page, button_name, operation=None):
    with page.expect_request(f"**/v1/{operation or button_name.lower()}") as request_info:
        click_button(page, button_name)
    return request_info.value.post_data_json


def start_slow_job(page):
    upload_file(page, "slow.json", SLOW_TUNE)
    click_button(page, "Tune")
    expect(page).to_have_url(re.compile("#job="))
    return page.url.partition("#job=")[2]


def test_example_design_is_downloaded_and_repeated_with_curl(page, tmp_path):
    click_button(page, "Design")
    expect_verdict(page).to_contain_text("from 0.9088 to 0.95")
    reward = rd.load_reward(download_file(page, "Download the reward", tmp_path)).reward
    assert reward == pytest.approx([-0.0223, 0.6119, -1], abs=1e-4)
    click_button(page, "Copy as curl")
    completed = subprocess.run(page.input_value("#curl"), shell=True, capture_output=True, check=True)
    assert json.loads(completed.stdout)["reward"] == reward
    page.frame_locator("#report").get_by_role("cell", name="c2", exact=True).click()
    expect(page.frame_locator("#report").locator("output")).to_contain_text("state c2 · at 2, 1")


def test_downloads_are_accepted_by_the_wrapper_and_by_audit(page, command, tmp_path):
    page.select_option("#example", "frozen_lake")
    click_button(page, "Design")
    expected = rd.design(**load_example("frozen_lake"))
    for name in "Download the reward", "As CSV":
        path = download_file(page, name, tmp_path)
        env = rd.DesignedReward(gymnasium.make("FrozenLake8x8-v1"), path)
        env.reset(seed=0)
        state, reward, *_ = env.step(1)
        assert reward == pytest.approx(expected.weights[str(state)])
        assert command("audit", "examples/frozen_lake.json", "--reward", path).returncode == 0
    page.select_option("#reward", "file")
    page.set_input_files("#reward-file", tmp_path / "reward.json")
    click_button(page, "Audit")
    expect_verdict(page).to_contain_text("teaches the target, with an action gap")


def test_downloads_preserve_large_integer_and_formula_labels(page, tmp_path):
    large_label = 10**20 + 1
    mdp = {
        "discount": 0.9,
        "transitions": [["=1+1", '@"go", now', large_label, 1], ["=1+1", "-x", "=1+1", 1]],
        "terminal": [large_label],
    }
    upload_file(page, "labels.json", json.dumps({"mdp": mdp, "policy": ['@"go", now', None]}))
    click_button(page, "Design")
    for name in "Download the reward", "As CSV":
        path = download_file(page, name, tmp_path)
        assert rd.audit(mdp, ['@"go", now', None], reward=path).correct
        assert str(large_label) in path.read_text()
    assert '"=1+1' not in path.read_text()


def test_running_job_survives_reload_back_navigation_and_connection_loss(page, server):
    job_id = start_slow_job(page)
    page.reload()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.go_back()
    expect(page).to_have_url(re.compile(job_id))
    page.context.set_offline(True)
    expect(page.get_by_role("status")).to_contain_text("Retrying")
    page.context.set_offline(False)
    expect(page.get_by_role("status")).not_to_contain_text("Retrying")
    click_button(page, "Cancel")
    expect_alert(page).to_have_text("Cancelled.")
    assert server.client.get(f"/v1/jobs/{job_id}").json()["state"] == "cancelled"


def test_job_finished_while_offline_is_shown_in_both_tabs(page):
    page.route("**/v1/jobs/*", lambda route: route.abort())
    upload_file(page, "machine.csv", MACHINE_CSV)
    page.fill("#discount", "0.9")
    click_button(page, "Tune")
    expect(page.get_by_role("status")).to_contain_text("Retrying")
    page.reload()
    page.unroute("**/v1/jobs/*")
    expect_verdict(page).to_contain_text("With tabular Q-learning")
    expect(page.get_by_role("button", name="Save the request")).to_be_visible()
    other_page = page.context.new_page()
    other_page.goto(page.url)
    expect(other_page.get_by_role("button", name="Download the reward")).to_be_visible()


def test_short_design_completes_while_a_tune_job_runs(page, server):
    job_path = submit_job(server, "tune", SLOW_TUNE)
    try:
        wait_for_job(server, job_path, "running")
        click_button(page, "Design")
        expect_verdict(page).to_contain_text("teaches the target")
        assert server.client.get(job_path).json()["state"] == "running"
    finally:
        server.client.delete(job_path)


def test_cancel_during_submission_cancels_the_job(page):
    upload_file(page, "slow.json", SLOW_TUNE)
    pending_routes = []
    page.route("**/v1/tune", lambda route: pending_routes.append(route))
    with page.expect_request("**/v1/tune"):
        click_button(page, "Tune")
    click_button(page, "Cancel")
    expect_alert(page).to_have_text("Cancelled.")
    with page.expect_response(lambda response: response.request.method == "DELETE") as response_info:
        pending_routes[0].continue_()
    assert response_info.value.json()["state"] == "cancelled"


def test_timeout_offers_the_best_reward_so_far(page, tmp_path):
    request = load_example("grid")
    upload_file(page, "slow.json", SLOW_TUNE)
    page.fill("#time-limit", "2")
    click_button(page, "Tune")
    expect_verdict(page).to_contain_text("proven reward in hand")
    assert rd.audit(**request, reward=download_file(page, "Download the reward", tmp_path)).correct


def test_modified_file_must_be_selected_again(page, tmp_path):
    path = tmp_path / "machine.csv"
    path.write_text(MACHINE_CSV.replace("0.7", "most"))
    page.set_input_files("#file", path)
    page.fill("#discount", "0.9")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("machine.csv, line 2: the probability 'most'")
    path.write_text(MACHINE_CSV)
    click_button(page, "Design")
    expect_alert(page).to_contain_text("machine.csv has changed since you chose it")
    page.set_input_files("#file", path)
    click_button(page, "Design")
    expect_verdict(page).to_contain_text("teaches the target")


def test_model_and_policy_are_read_from_csv_files(page):
    upload_file(page, "walk.csv", 'state,action,next_state,probability\n"(0,1)",go,"(0,2)",1\n"(0,1)",stay,"(0,1)",1')
    click_button(page, "Design")
    expect_alert(page).to_have_text("Discount: walk.csv does not give one; pass the objective discount, such as 0.95")
    page.fill("#discount", "0.9")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Terminal states: no action is given for state '(0,2)'")
    page.fill("#terminal", "(0,2)")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Target policy: this model has no reward")
    page.select_option("#policy", "file")
    upload_file(page, "policy.csv", 'state,action\n"(0,1)",go', "policy-file")
    click_button(page, "Design")
    expect_verdict(page).to_contain_text("teaches the target")


def test_ambiguous_array_requires_a_layout(page, tmp_path):
    np.savez(tmp_path / "cube.npz", P=[[[1, 0], [0, 1]], [[1, 0], [0, 1]]], R=[0, 1], gamma=0.9)
    page.set_input_files("#file", tmp_path / "cube.npz")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Layout: say whether")
    page.select_option("#layout", "SAS")
    click_button(page, "Design")
    expect_verdict(page).to_contain_text("teaches the target")


def test_several_files_share_a_reward(page):
    upload_models(page, dict.fromkeys(["1.json", "2.json"], json.dumps(load_example("grid"))))
    click_button(page, "Audit")
    expect(page.frame_locator("#report").get_by_text("2 of 2 models")).to_be_visible()


def test_terminal_and_start_states_are_entered_per_file(page):
    upload_models(page, {"short.csv": create_chain_csv(4), "long.csv": create_chain_csv(6)})
    page.fill("#discount", "0.9")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Terminal states, short.csv: no action is given for state 4")
    page.get_by_role("group", name="short.csv").get_by_label("Terminal states").fill("4")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Terminal states, long.csv: no action is given for state 6")
    long_fields = page.get_by_role("group", name="long.csv")
    expect(long_fields.get_by_label("Terminal states")).to_have_attribute("aria-invalid", "true")
    long_fields.get_by_label("Terminal states").fill("6")
    long_fields.get_by_label("Start states").fill("9")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Start states, long.csv: unknown state 9")
    long_fields.get_by_label("Start states").fill("1")
    mdps = [model["mdp"] for model in submit_and_capture_request(page, "Design")["models"]]
    assert [(mdp["terminal"], mdp.get("start")) for mdp in mdps] == [([4], None), ([6], {"1": 1})]
    expect_verdict(page).to_contain_text("teaches the target")
    expect(page.locator("#model-names")).to_have_text("Models: short.csv (model 0), long.csv (model 1)")


def test_several_requests_are_merged_as_the_library_merges_them(page, tmp_path):
    request = load_example("grid") | {"min_gap": 0.02, "bounds": {"step": [-2, 2], "goal": [-3, 3]}}
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    paths[0].write_text(json.dumps(request | {"safe_up_to": 0.96}))
    paths[1].write_text(json.dumps(request, sort_keys=True))
    page.set_input_files("#file", paths)
    sent_request = submit_and_capture_request(page, "Design")
    expected = rd.design(**rd.load_request(paths))
    assert sent_request.items() >= {"min_gap": 0.02, "bounds": request["bounds"], "safe_up_to": 0.96}.items()
    assert rd.load_reward(download_file(page, "Download the reward", tmp_path)).reward == pytest.approx(expected.reward)
    for other_request, expected_message in [
        (request | {"min_gap": 0.03}, "Minimum action gap: a.json and b.json give it different values"),
        ({"models": [load_example("grid")]}, "b.json already has several models"),
        (request | {"policy": {"nowhere": "up"}}, "Target policy, b.json, 'nowhere': unknown state"),
    ]:
        upload_models(page, {"a.json": json.dumps(request), "b.json": json.dumps(other_request)})
        click_button(page, "Design")
        expect_alert(page).to_contain_text(expected_message)


def test_audit_uses_the_selected_reward(page):
    request = load_example("corridor")
    upload_file(page, "corridor.json", json.dumps(request | {"reward": rd.design(**request).reward}))
    expect(page.locator("#reward option:checked")).to_have_text("The file's, or else the model's own")
    assert "min_gap" not in submit_and_capture_request(page, "Audit")
    expect_verdict(page).to_contain_text("teaches the target")
    page.select_option("#reward", label="The model's own")
    click_button(page, "Audit")
    expect_verdict(page).to_contain_text("does not teach")


def test_reload_keeps_the_form_and_asks_for_the_uploaded_file(page):
    upload_file(page, "chain.csv", create_chain_csv(4))
    page.fill("#discount", "0.9")
    page.get_by_text("Terminal states, starts and layout").click()
    page.fill("#terminal", "4")
    page.fill("#min-gap", "0.02")
    expected_request = submit_and_capture_request(page, "Design")
    expect_verdict(page).to_contain_text("teaches the target")
    page.reload()
    expect(page.locator("#model-names")).to_have_text("Model: chain.csv")
    expect_verdict(page).to_contain_text("teaches the target")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Model: choose chain.csv again")
    upload_file(page, "chain.csv", create_chain_csv(4))
    assert submit_and_capture_request(page, "Design") == expected_request
    expect_verdict(page).to_contain_text("teaches the target")
    page.select_option("#example", "corridor")
    page.reload()
    expect_verdict(page).to_contain_text("teaches the target")
    expect(page.locator("#model-names")).to_have_text("Model: chain.csv")
    click_button(page, "Audit")
    expect(page.locator("#model-names")).to_have_text("Model: A corridor with a faulty bonus (example)")


def test_audit_of_the_original_reward_requires_a_policy(page):
    upload_file(page, "overload.csv", OVERLOAD_CSV)
    page.fill("#discount", "0.999")
    for reward_choice in "", "own":
        page.select_option("#reward", reward_choice)
        click_button(page, "Audit")
        expect_alert(page).to_contain_text("Choose a table of state and action, or another reward to audit")
    page.select_option("#policy", "file")
    upload_file(page, "policy.csv", "state,action\nrunning,regulate", "policy-file")
    click_button(page, "Audit")
    expect_verdict(page).to_contain_text("does not teach")
    page.select_option("#policy", "")
    page.select_option("#reward", "file")
    upload_file(page, "reward.csv", "state,action,reward\nrunning,overload,1", "reward-file")
    click_button(page, "Audit")
    expect_verdict(page).to_contain_text("teaches the target")


def test_circular_audit_offers_no_repair(page):
    upload_file(page, "overload.json", rd.convert(OVERLOAD_CSV.encode(), discount=0.999).model_dump_json())
    click_button(page, "Audit")
    expect(page.get_by_role("button", name="Save the request")).to_be_visible()
    expect_verdict(page).to_contain_text("circular")
    expect(page.get_by_role("button", name="Repair this reward")).to_have_count(0)


def test_reward_table_is_the_original_reward_of_a_model_without_one(page, tmp_path):
    upload_file(page, "chain.csv", create_chain_csv(4, has_rewards=False) + "\n4,,,")
    page.fill("#discount", "0.9")
    page.select_option("#reward", "file")
    upload_file(page, "reward.csv", "state,action,reward\n3,jump,1", "reward-file")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Reward: unknown action 'jump'")
    upload_file(page, "reward.csv", "state,action,reward\n3,right,1", "reward-file")
    click_button(page, "Audit")
    expect_alert(page).to_contain_text("compare the reward with its own optimal policy")
    click_button(page, "Design")
    expected = rd.design(create_chain_csv(4).encode(), "optimal", discount=0.9, terminal=[4])
    assert rd.load_reward(download_file(page, "Download the reward", tmp_path)).reward == pytest.approx(expected.reward)
    click_button(page, "Tune")
    expect_verdict(page).to_contain_text("With tabular Q-learning")
    assert "own" in rd.load_reward(download_file(page, "Download the reward", tmp_path)).comparison.regret


def test_repair_keeps_the_bounds_of_the_file(page):
    upload_file(page, "grid.json", json.dumps(load_example("grid") | {"reward": [0.1, 2, -2], "bounds": [-3, 3]}))
    click_button(page, "Audit")
    assert submit_and_capture_request(page, "Repair this reward", "design")["bounds"] == [-3, 3]


def test_remedy_button_applies_any_keys(page):
    remedy = {"bounds": [-2, 2], "safe_up_to": 0.96}
    failed_job = {"state": "failed", "error": {"code": "gap_too_small", "detail": "Too small.", "remedy": remedy}}
    page.route("**/v1/jobs/*", lambda route: route.fulfill(json=failed_job), times=1)
    click_button(page, "Design")
    expect_alert(page).to_have_text("Too small.")
    sent_request = submit_and_capture_request(page, "Set bounds to [-2,2]; Set safe_up_to to 0.96", "design")
    assert sent_request.items() >= remedy.items()
    expect_verdict(page).to_contain_text("to 0.96")


@pytest.mark.parametrize(
    ("remedy", "remedy_sentence"),
    [
        ({"min_gap": 0.005}, 'Any wording, even with 0.5 in it: "min_gap": 0.005.'),
        ({"signs": {"a. b": -1}}, 'Add "signs": {"a. b": -1}.'),
    ],
)
def test_remedy_sentence_is_removed_from_the_message(page, remedy, remedy_sentence):
    cause = "The gap is 0.0056. The signs are fixed."
    error = {"code": "gap_too_small", "detail": f"{cause} {remedy_sentence}", "remedy": remedy}
    page.route("**/v1/jobs/*", lambda route: route.fulfill(json={"state": "failed", "error": error}))
    click_button(page, "Design")
    expect_alert(page).to_have_text(cause)


def test_repair_that_needs_a_sign_change_offers_it(page, tmp_path):
    mdp = {"discount": 0.9, "transitions": [["a", "go", "b", 1], ["a", "stay", "a", 1]], "terminal": ["b"]}
    features = {"on": "state_action", "names": ["idle"], "entries": [["a", "stay", "idle", 1]]}
    upload_file(page, "idle.json", json.dumps({"mdp": mdp, "policy": {"a": "go"}, "features": features, "reward": [1]}))
    click_button(page, "Audit")
    click_button(page, "Repair this reward")
    click_button(page, 'Set signs to {"idle":-1}')
    assert rd.load_reward(download_file(page, "Download the reward", tmp_path)).weights["idle"] < 0


def test_gateway_errors_are_retried_or_shown(page):
    content_type = "application/problem+json; charset=utf-8"
    page.route("**/v1/jobs/*", lambda route: route.fulfill(status=429), times=1)
    click_button(page, "Design")
    expect_verdict(page).to_contain_text("teaches the target")
    page.route("**/v1/jobs/*", lambda route: route.fulfill(status=403, json={"title": "No"}, content_type=content_type))
    click_button(page, "Design")
    expect_alert(page).to_have_text("The server answered 403. No")


def test_hidden_fields_are_ignored(page):
    upload_file(page, "machine.csv", MACHINE_CSV)
    page.fill("#discount", "1")
    page.select_option("#example", "grid")
    click_button(page, "Design")
    expect_verdict(page).to_contain_text("to 0.95")
    upload_file(page, "corridor.json", json.dumps(load_example("corridor") | {"bounds": [-2, 2]}))
    click_button(page, "Audit")
    expect(page.frame_locator("#report").get_by_text("Gap at 0.99")).to_be_visible()


def test_repair_button_and_back_navigation_to_the_audit(page):
    page.select_option("#example", "corridor")
    click_button(page, "Audit")
    expect_verdict(page).to_contain_text("does not teach")
    page.reload()
    click_button(page, "Repair this reward")
    expect(page.frame_locator("#report").get_by_role("heading", name="Changes")).to_be_visible()
    page.go_back()
    expect_verdict(page).to_contain_text("does not teach")


@pytest.mark.parametrize(
    ("infeasible_request", "button_name"),
    [
        (families.build_gymnasium_request("CliffWalkingSlippery-v1"), "Use a weight for each state and action"),
        (load_example("grid") | {"min_gap": 0.1}, "Accept a gap of"),
        (load_example("grid") | {"bounds": [0.5, 0.5]}, "Allow any action in"),
    ],
    ids=["features", "gap", "mend"],
)
def test_remedy_button_makes_the_request_feasible(page, infeasible_request, button_name):
    upload_file(page, "infeasible.json", rd.convert(infeasible_request).model_dump_json())
    click_button(page, "Design")
    click_button(page, button_name)
    expect_verdict(page).to_contain_text(re.compile("This reward teaches|every reward teaches"))


def test_error_uses_field_names_and_is_visible_in_a_narrow_viewport(page):
    page.set_viewport_size({"width": 390, "height": 600})
    page.fill("#min-gap", "-1")
    click_button(page, "Design")
    expect_alert(page).to_have_text("Minimum action gap: should be greater than 0, not -1")
    expect_alert(page).to_be_in_viewport(ratio=1)
    page.fill("#min-gap", "0.5")
    click_button(page, "Design")
    expect_alert(page).to_contain_text("under the minimum action gap 0.5")
    upload_file(page, "bad.json", json.dumps(load_example("grid") | {"policy": {"<b>x</b>": "up"}}))
    click_button(page, "Design")
    expect_alert(page).to_contain_text("Target policy, '<b>x</b>': unknown state '<b>x</b>'")
    assert page.locator("#error b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_curl_command_reads_a_large_request_from_its_file(page, tmp_path):
    upload_file(page, "maze.json", json.dumps(families.build_maze(16)))
    click_button(page, "Audit")
    click_button(page, "Copy as curl")
    expect(page.locator("#curl-note")).to_contain_text(download_file(page, "Save the request", tmp_path).name)
    completed = subprocess.run(page.input_value("#curl"), shell=True, capture_output=True, check=True, cwd=tmp_path)
    assert "correct" in json.loads(completed.stdout)


def test_missing_and_invalid_api_keys_are_reported(tab, tmp_path):
    with Server(tmp_path, workers=1, api_keys="open-sesame") as server:
        tab.goto(server.url)
        click_button(tab, "Design")
        expect_alert(tab).to_have_text("This server needs an API key.")
        for key in "wrong", "“open-sesame”":
            tab.fill("#key", key)
            with tab.expect_response("**/v1/design"):
                tab.press("#key", "Enter")
            expect_alert(tab).to_have_text("This API key is wrong.")
        tab.fill("#key", "open-sesame")
        tab.press("#key", "Enter")
        expect_verdict(tab).to_contain_text("teaches the target")
        tab.reload()
        expect_verdict(tab).to_contain_text("teaches the target")


def test_api_reference_loads_no_external_resources(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("/v1/design").first).to_be_visible()
