"""Runs the scripts of examples/gallery, and writes docs/gallery.md with their output."""

import contextlib
import io
import runpy
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "gallery.md"
JOBS = ["calibration", "spectrum", "kinetics", "trends", "unmixing"]
JOBS += ["panel", "betas", "counts", "parquet", "kalman"]
HEAD = """# Gallery

Each of these is a whole job, with the output and the picture that it gives. The scripts are in
`examples/gallery/`. Their data is simulated unless a source is named.
"""


def section(job: str) -> str:
    """Runs a job and gives its part of the page. Its figure stays open."""
    script = ROOT / "examples" / "gallery" / f"{job}.py"
    with contextlib.redirect_stdout(io.StringIO()) as output, mock.patch.object(plt, "show"):
        runpy.run_path(str(script))
    _, about, code = script.read_text("utf-8").split('"""', 2)
    title, text = about.split("\n\n", 1)
    return (
        f"## {title}\n\n{text}\n```py\n{code.lstrip()}```\n\n```text\n{output.getvalue()}```\n\n"
        f"![{title}](images/gallery/{job}.png)\n"
    )


if __name__ == "__main__":
    sections = [HEAD]
    for job in JOBS:
        sections.append(section(job))
        plt.savefig(PAGE.parent / "images" / "gallery" / f"{job}.png", dpi=85)
        plt.close("all")
    PAGE.write_text("\n".join(sections), "utf-8")
