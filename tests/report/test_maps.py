"""The maps of HTML reports: the layout of states, and the links between maps and tables."""

import pytest
from playwright.sync_api import expect

import reward_designer as rd
from benchmarks import families
from tests.support.reports import build_corridor_request, load_report, search_state_table


@pytest.mark.parametrize(
    "design_request", [families.build_gymnasium_request("Taxi-v4"), families.build_maze(20)], ids=["Taxi", "maze"]
)
def test_table_search_and_map_click_select_the_same_state(tab, design_request):
    design = rd.design(**design_request)
    load_report(tab, design)
    assert str(design.tightest.state) in tab.locator(".plot .pin").all_inner_texts()
    for state in 3, 177, len(design.reward) - 1:
        assert float(search_state_table(tab, state)["reward"]) == pytest.approx(design.reward[state], rel=1e-4)
        tab.locator(".map").evaluate("map => map.scrollIntoView({block: 'center'})")
        ring = tab.locator(".ring").bounding_box()
        tab.locator("output").evaluate("output => output.remove()")
        tab.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
        expect(tab.locator("output")).to_contain_text(f"state {state} ·")


def test_states_with_equal_coordinates_show_separate_values(tab):
    request = build_corridor_request(["a", "b", "c", "d"])
    request["mdp"]["coordinates"] = [[0, 0], [1, 0], [1, 0], [0, 0]]
    load_report(tab, rd.audit(**request, reward=[-1e-4, 2e-4, 3e-4, 4e-4]))
    cells = tab.locator(".cell:not(.name)")
    assert cells.all_inner_texts() == ["-0.0001", "0.0002", "0.0003", "0.0004"]
    assert len({cell.get_attribute("style") for cell in cells.all()}) == 4


def test_search_selects_state_only_in_maps_of_its_model(tab):
    models = [families.build_lake_model(seed) for seed in range(4)]
    load_report(tab, rd.design(models=models, min_gap=1e-5))
    search_state_table(tab, "8 (model 3)")
    assert [plot.get_attribute("data-model") for plot in tab.locator(".plot:has(.ring):visible").all()] == ["3", "3"]


@pytest.mark.parametrize(
    "coordinates",
    [
        {"a": [0.3, 1.7], "b": [2.9, -0.4], "c": [0.31, 5]},
        {"a": [1e20, 0]},
        {"a": [0, 0], "b": [0, 0], "c": [0, 0]},
        {"a": [1e6, 0], "b": [1e6 + 0.1, 0]},
        {"a": [0, 0], "b": [1e-9, 0], "c": [0, 3e-9]},
    ],
)
def test_positions_are_distinct_and_in_bounds_for_degenerate_coordinates(tab, coordinates):
    request = build_corridor_request(["a", "b", "c", "d"])
    request["mdp"]["coordinates"] = coordinates
    load_report(tab, rd.audit(**request))
    positions = set()
    for row in tab.locator("section.states tbody tr").all():
        row.click()
        position = tab.locator(".ring").first.evaluate("ring => [ring.style.left, ring.style.top].map(parseFloat)")
        positions.add(tuple(position))
    assert len(positions) == 4
    assert all(0 < percentage < 100 for position in positions for percentage in position)


def test_report_size_is_bounded_for_large_maze():
    report = rd.audit(**families.build_maze(110, slip=0, ties=True))._repr_html_()
    assert report.count("<figure") == 2
    assert len(report) < 400_000
