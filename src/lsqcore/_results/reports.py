"""Tables of text, for terminals, notebooks and papers. Users' names stay text in every form."""

import html
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {"*": "{*}"} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


class Section(NamedTuple):
    title: str
    #: Starts with the headings.
    terms: list[list[str]]
    statistics: list[tuple[str, str]]
    notes: list[str]


class Report(str):
    """Text that shows without quotes, and as an HTML table in a notebook."""

    _sections: Sequence[Section] = ()

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        report = cls("\n\n".join(map(_as_text, sections)))
        report._sections = sections
        return report

    def __repr__(self) -> str:
        return str(self)

    def to_html(self) -> str:
        """The same as HTML tables."""
        return "".join(map(_as_html, self._sections))

    def to_markdown(self) -> str:
        """The same as Markdown tables."""
        return "\n\n".join(map(_as_markdown, self._sections))

    def to_latex(self) -> str:
        """The same as LaTeX tables, which need no packages."""
        return "\n\n".join(map(_as_latex, self._sections))

    _repr_html_ = to_html


def number(value: Any, digits: int = 6) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int | np.integer) else f"{value:.{digits}g}"


def _align(rows: list[list[str]], left: set[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if j in left else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _in_pairs(statistics: list[tuple[str, str]]) -> list[list[str]]:
    cells = [*statistics, ("", "")]
    return [[*cells[i], "", *cells[i + 1]] for i in range(0, len(statistics), 2)]


def _as_text(section: Section) -> str:
    terms, statistics = _align(section.terms, {0}), _align(_in_pairs(section.statistics), {0, 3})
    rule = ["-" * max(map(len, terms + statistics))]
    return "\n".join(
        [section.title, *rule, *terms, *rule * bool(terms), *statistics, *section.notes]
    )


def _as_html(section: Section) -> str:
    def rows(table: list[list[str]], tag: str) -> str:
        cells = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) for row in table)
        return "".join(f"<tr>{row}</tr>" for row in cells)

    notes = "".join(f"<p>{html.escape(note)}</p>" for note in section.notes)
    # These classes stop notebooks from typesetting a name with dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><caption>{html.escape(section.title)}</caption>"
        f"<thead>{rows(section.terms[:1], 'th')}</thead>"
        f"<tbody>{rows(section.terms[1:], 'td')}</tbody></table>"
        f"<table>{rows(_in_pairs(section.statistics), 'td')}</table>{notes}</div>"
    )


def _as_markdown(section: Section) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~#^@]", r"\\\g<0>", " ".join(text.split()))

    def table(rows: Sequence[Sequence[str]]) -> str:
        lines = ["| " + " | ".join(map(escape, row)) + " |" for row in rows]
        return "\n".join([lines[0], "|:--|" + "--:|" * (len(rows[0]) - 1), *lines[1:]])

    statistics = [("statistic", "value"), *section.statistics] if section.statistics else []
    tables = [table(rows) for rows in (section.terms, statistics) if rows]
    notes = [f"- {escape(note)}" for note in section.notes]
    return "\n\n".join([f"**{escape(section.title)}**", *tables, "\n".join(notes)]).rstrip()


def _as_latex(section: Section) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    def table(rows: list[list[str]], columns: str, headings: int) -> str:
        lines = [" & ".join(map(escape, row)) + r" \\" for row in rows]
        head = [*lines[:headings], *[r"\hline"] * headings]
        body = [r"\hline", *head, *lines[headings:], r"\hline"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])

    parts = [rf"\textbf{{{escape(section.title)}}}"]
    if section.terms:
        parts.append(table(section.terms, "l" + "r" * (len(section.terms[0]) - 1), 1))
    if section.statistics:
        parts.append(table(_in_pairs(section.statistics), "lrllr", 0))
    return "\n\n".join([*parts, *map(escape, section.notes)])
