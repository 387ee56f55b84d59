"""Results as Markdown tables and one chart."""

from pathlib import Path
from typing import NamedTuple

HEADINGS = "| Work | lsqcore | Fastest peer | Ratio | Target |\n|---|---|---|---|---|"
#: The page keeps its own text above this line.
MARKER = '<!-- Written by `make bench ARGS="--page docs/benchmarks.md"` from here on. -->'
AREAS = {
    "linear": "Lines, polynomials and surfaces",
    "shapes": "Wide, square, ill-conditioned and many-series fits",
    "linalg": "Linear algebra",
    "basis": "Bases",
    "robust": "Robust fits",
    "families": "Counts and proportions",
    "measurements": "Errors in x, and correlated noise",
    "panels": "Categories and panels",
    "results": "Results and smoothing",
    "penalties": "Penalties",
    "descent": "Gradient descent",
    "many": "Many fits",
    "streaming": "Large data",
    "curves": "Curves",
    "residuals": "Shared parameters, and any residuals",
    "compiled": "Compiled callers",
    "estimators": "Estimators",
    "flexible": "Flexible models",
}


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


class Result(NamedTuple):
    area: str
    name: str
    ours: float
    peer: str
    theirs: float
    target: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def row(self) -> str:
        ratio = f"{self.ratio:,.{0 if self.ratio >= 100 else 1 if self.ratio >= 3 else 2}f}"
        target = f"{self.target:g}" + (" **missed**" if self.ratio < self.target else "")
        peer = f"{self.peer}, {duration(self.theirs)}"
        return f"| {self.name} | {duration(self.ours)} | {peer} | {ratio} | {target} |"


def draw_chart(path: Path, by_area: dict[str, list[Result]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.3 * len(by_area)), layout="constrained")
    ax = figure.subplots()
    for line, results in enumerate(by_area.values()):
        fastest: dict[str, float] = {}
        for result in results:
            fastest[result.name] = min(result.ratio, fastest.get(result.name, result.ratio))
        ax.plot(list(fastest.values()), [line] * len(fastest), "o", color="C0", alpha=0.5)
    ax.axvline(1, color="black", linewidth=1)
    ax.set_yticks(range(len(by_area)), list(by_area))
    ax.set(xscale="log", xlabel="the fastest peer's time over ours; one dot for each workload")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.invert_yaxis()
    ax.grid(axis="x", alpha=0.3)
    figure.savefig(path, dpi=100)


def write_page(page: Path, setup: str, results: list[Result]) -> None:
    titles = {**AREAS, **{r.area: r.area.capitalize() for r in results if r.area not in AREAS}}
    by_area = {title: [r for r in results if r.area == area] for area, title in titles.items()}
    by_area = {title: found for title, found in by_area.items() if found}
    draw_chart(page.parent / "images" / "benchmarks.png", by_area)
    parts = [page.read_text("utf-8").partition(MARKER)[0] + MARKER, f"```text\n{setup}\n```"]
    for title, found in by_area.items():
        parts += [f"## {title}", "\n".join([HEADINGS, *(result.row() for result in found)])]
    page.write_text("\n\n".join(parts) + "\n", "utf-8")
