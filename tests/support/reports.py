"""Requests and browser helpers for the tests of HTML reports."""

import reward_designer as rd


def build_corridor_request(states, step_reward=0.3):
    """Return a request for a corridor of `states` whose last state is terminal. The target is to move toward it."""
    rows = [
        [state, action, states[max(index + step, 0)], 1, step_reward if step > 0 else 0.0]
        for index, state in enumerate(states[:-1])
        for action, step in (("back", -1), ("on", 1))
    ]
    return {"mdp": {"discount": 0.9, "transitions": rows, "terminal": states[-1:]}, "policy": ["on"] * len(states)}


def load_report(tab, outcome):
    """Load the report on `outcome` into the browser page `tab`."""
    tab.set_content(rd.to_html(outcome))


def search_state_table(tab, state):
    """Search the table of states for `state`, and return the first row's cells by heading."""
    table = tab.locator("section.states")
    table.get_by_role("searchbox").fill(str(state))
    headings = table.locator("th").all_inner_texts()
    cells = table.locator("tbody tr").first.locator("td").all_inner_texts()
    return dict(zip(headings, cells, strict=True))
