"""Rendering of a report's data as one HTML page that loads no other resource."""

import re

import jinja2
from markupsafe import Markup

from reward_designer.report.assets import REPORT_POLICY, SCRIPT, STYLE
from reward_designer.report.body import build_body
from reward_designer.report.data import ReportData
from reward_designer.report.summary import summarise
from reward_designer.schema.replies import VERSION

_NUMERIC_CELL_PATTERN = re.compile(r"(?:[-+\d.,e ±]|not run|none){0,40}")
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_ENVIRONMENT.tests["numeric"] = lambda cell: bool(_NUMERIC_CELL_PATTERN.fullmatch(cell))
_TEMPLATE = _ENVIRONMENT.get_template("report.html")


def render_report(data: ReportData) -> str:
    """Return the HTML page for `data`. It runs no solver, verifier or policy iteration."""
    summary = summarise(data.outcome)
    return _TEMPLATE.render(
        summary=summary,
        body=build_body(data, summary),
        version=VERSION,
        script=Markup(SCRIPT),
        style=Markup(STYLE),
        content_security_policy=REPORT_POLICY,
    )
