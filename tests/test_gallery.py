"""Each job of the gallery runs, and prints what its page shows."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOL = runpy.run_path(str(ROOT / "tools" / "draw_gallery.py"))


def steady(text):
    """The number of steps can depend on the CPU's rounding."""
    return re.sub(r"iterations +\d+", "iterations", text)


@pytest.mark.parametrize("job", sorted(p.stem for p in ROOT.glob("examples/gallery/*.py")))
def test_the_page_shows_what_the_job_gives(job):
    page = TOOL["PAGE"].read_text("utf-8")
    assert steady(TOOL["section"](job)) in steady(page), "run make figures"
