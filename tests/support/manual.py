"""Runs the manual's Python examples, so that they stay true."""

import re
from pathlib import Path


def run_first_example(page):
    """The names that it defines."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    return names
