"""The text, tables and charts of HTML reports, in a browser."""

import json

import pytest

import reward_designer as rd
from benchmarks import families
from tests.support.oracle import load_example
from tests.support.reports import build_corridor_request, load_report, search_state_table

MARKUP = "<b>x</b>$\\frac$"
MIN_FONT_SIZE_SCRIPT = """() => Math.min(...[...document.querySelectorAll("article *")]
    .filter((element) => element.checkVisibility() && [...element.childNodes].some((child) => child.data?.trim()))
    .map((element) => parseFloat(getComputedStyle(element).fontSize)))"""


def load_example_with_markup(name):
    """Return the example `name` with `MARKUP` appended to some of its labels and feature names."""
    text = json.dumps(load_example(name))
    for label in "a1", "c3", "up", "left", "goal":
        text = text.replace(f'"{label}"', json.dumps(label + MARKUP))
    return json.loads(text)


@pytest.mark.parametrize(
    ("operation", "options", "figure_count", "status_code"),
    [
        ("design", {}, 3, 200),
        ("design", {"bounds": [0.5, 0.5]}, 1, 422),
        ("audit", {"reward": [0.1, 1, -1]}, 2, 200),
        ("shape", {"bonus": "own"}, 2, 200),
        ("simulate", {"rewards": {MARKUP: "own"}}, 1, 200),
        ("tune", {"candidates": 10}, 4, 200),
    ],
)
def test_report_escapes_labels_and_fits_mobile_viewport(tab, server, operation, options, figure_count, status_code):
    response = server.post(operation, load_example_with_markup("grid") | options, accept="text/html")
    assert response.status_code == status_code
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.set_content(response.text)
    assert tab.locator("figure").count() == figure_count
    assert "<b>x</b>" in tab.inner_text("body")
    assert tab.locator("b").count() == 0
    assert len(tab.inner_text(".next")) > 30
    assert tab.evaluate(MIN_FONT_SIZE_SCRIPT) >= 11
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_all_rows_are_present_without_javascript(browser):
    design = rd.design(**families.build_chain(300, 0.999))
    with browser.new_context(java_script_enabled=False) as context:
        tab = context.new_page()
        load_report(tab, design)
        collapsed_lines = tab.locator("section.states pre").text_content().split("\n")
    assert [float(line.split("\t")[-1]) for line in collapsed_lines] == pytest.approx(design.reward[10:], rel=1e-4)


def test_two_reports_in_one_document_are_each_initialized_once(tab):
    tab.set_content(rd.to_html(rd.audit(**load_example("corridor"))) * 2)
    assert [table.get_by_role("searchbox").count() for table in tab.locator("section.states").all()] == [1, 1]


def test_failed_audit_shows_wrong_action_and_repair_advice(tab):
    load_report(tab, rd.audit(**load_example("corridor")))
    assert "In state 38 an agent would take 'left' instead of 'right'" in tab.inner_text("header")
    assert "closest_to" in tab.inner_text(".next")
    assert "loses none" not in tab.inner_text("header")
    row = search_state_table(tab, 37)
    assert row["action left pays"] == "0"
    assert row["action right pays"] == "0.1"


def test_failed_audit_shows_return_loss_and_wrong_action_legend(tab):
    audit = rd.audit(**load_example("grid"), reward=[0.1, 1, -1])
    load_report(tab, audit)
    assert f"loses {audit.return_lost:.6g}" in tab.inner_text("header")
    assert "the action that an agent takes instead" in tab.locator(".legend").first.inner_text()


def test_repair_bar_chart_includes_unchanged_weights(tab):
    repair = rd.design(**load_example("grid"), closest_to=[0.1, 1, -1])
    assert len(repair.changes) < len(repair.features)
    load_report(tab, repair)
    assert tab.locator(".bars > span[dir]").all_inner_texts() == repair.features


LONG_NAMES = [f"a reward whose name has a very long common start, number {index}" for index in range(12)]


def test_learning_curves_have_distinct_styles_and_full_names(tab):
    rewards = dict.fromkeys(LONG_NAMES, "own")
    load_report(tab, rd.simulate(**load_example("grid"), rewards=rewards, learner={"runs": 2, "steps": 100}))
    assert tab.locator(".legend li").all_inner_texts() == LONG_NAMES
    assert len({swatch.inner_html() for swatch in tab.locator(".swatch").all()}) == 12
    assert tab.get_attribute("header", "class") == "mixed"


def test_bar_chart_shows_long_feature_names_in_full(tab):
    request = load_example("grid")
    features_json = json.dumps(request["features"])
    features_json = features_json.replace('"goal"', f'"{LONG_NAMES[0]}"').replace('"lava"', f'"{LONG_NAMES[1]}"')
    request["features"] = json.loads(features_json)
    load_report(tab, rd.design(**request))
    assert set(LONG_NAMES[:2]) <= set(tab.locator(".bars > span").all_inner_texts())


@pytest.mark.parametrize("label", ["a\u00a0b", "倉庫\u3000北", "می\u200cرود", "Dr. Who"])
def test_unicode_labels_are_shown_verbatim(tab, label):
    request = build_corridor_request(["start", label, "end"], step_reward=0)
    load_report(tab, rd.audit(**request, reward={label: 1}))
    assert f"'{label}'" in tab.text_content("h1")
    with pytest.raises(rd.NoRewardExists) as error_info:
        rd.design(**build_corridor_request([label, "end"]), bounds=[0, 0])
    load_report(tab, error_info.value)
    assert tab.text_content("h1") == "No reward with these features teaches the target."
    assert f"'{label}'" in tab.text_content(".next")
