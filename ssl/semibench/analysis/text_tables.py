"""Writing a table as CSV, Markdown and LaTeX, with its text escaped for each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from semibench.common.files import write_csv, write_text

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "Π": r"$\Pi$",
    }
)
# An underscore inside a word means nothing in Markdown.
MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
NUMERIC = re.compile(r"[<+-]?\s?\d[^a-z]*( to .*)?|")


@dataclass(frozen=True)
class TextTable:
    subfolder: ClassVar[str] = "tables"
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    @property
    def numeric(self) -> list[bool]:
        """Which columns are mostly numbers, and so are aligned right."""
        columns = [[row[at] for row in self.rows if row[at]] for at in range(len(self.header))]
        return [2 * sum(bool(NUMERIC.fullmatch(c)) for c in each) > len(each) for each in columns]

    def write(self, folder: Path) -> None:
        write_csv(folder / f"{self.name}.csv", self.header, self.rows)
        write_text(folder / f"{self.name}.md", self.markdown())
        write_text(folder / f"{self.name}.tex", self.latex())

    def markdown(self) -> str:
        rule = "|" + "".join("---:|" if each else "---|" for each in self.numeric)
        header, *rows = (
            f"| {' | '.join(map(_markdown, row))} |" for row in (self.header, *self.rows)
        )
        notes = (f"\n{_markdown(note)}" for note in self.notes)
        return "\n".join([f"**{_markdown(self.title)}**\n", header, rule, *rows, *notes, ""])

    def latex(self) -> str:
        """Needs the package booktabs."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "".join("r" if each else "l" for each in self.numeric)
        caption = " ".join([f"{self.title}.", *self.notes])
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{_latex(caption)}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _markdown(text: str) -> str:
    return MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX)


def number(value: Any, style: str = ".2f") -> str:
    return "" if value is None or math.isnan(value) else format(value, style)


def with_spread(mean: float, std: float) -> str:
    return " ± ".join(filter(None, [number(mean), number(std)]))


def probability(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value, ".3f")


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    def text(value: Any) -> str:
        return number(value, ".4f") if isinstance(value, float) else str(value)

    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False)
    write_csv(path, frame.columns, (map(text, row) for row in cells))
