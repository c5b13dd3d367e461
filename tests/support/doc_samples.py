"""The code samples of the README and docs/."""

import re

from tests.support.oracle import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    """Return the fenced blocks of `language` in the file `page`. The tutorial's Python is joined into one script."""
    blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    if page.name == "tutorial.md" and language == "python":
        return ["".join(blocks)]
    return blocks
