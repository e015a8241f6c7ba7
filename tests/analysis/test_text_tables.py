"""Whatever a name holds, it stays text in every form of table and figure."""

import html
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from helpers import read_csv
from semibench.analysis.figures import SavedFigure, add_legend, line_styles, panels, style
from semibench.analysis.text_tables import TextTable

AWKWARD = ["=1+1", "@a", "-2+3", r"\input{/etc/passwd}", "[1em] 50% of a_b & c", "*x* $x^$ #~|<b>"]


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    rows = [[text] for text in [*AWKWARD[:3], "a=b", "-1.50", "+2"]]
    TextTable("t", "", ["text"], rows).write(tmp_path)
    found = [row["text"] for row in read_csv(tmp_path / "t.csv")]
    assert found == ["'=1+1", "'@a", "'-2+3", "a=b", "-1.50", "+2"]


@given(st.one_of(st.sampled_from(AWKWARD), st.text("ab _*`[]()<>|&\\!#~;\n", min_size=1)))
def test_markdown_shows_the_text_itself(text):
    page = MarkdownIt("gfm-like", {"linkify": False}).render(
        TextTable("t", "T", ["h"], [[text]]).markdown()
    )
    cell = page.partition("<td")[2].partition(">")[2].partition("</td>")[0]
    assert "<" not in cell
    assert html.unescape(cell) == " ".join(text.split())


@pytest.mark.browser
def test_latex_typesets_the_text_itself(tmp_path):
    rows = [[text, "1.50 ± 0.20 †"] for text in AWKWARD]
    TextTable("t", AWKWARD[-1], ["Π", "b"], rows, notes=AWKWARD).write(tmp_path)
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    (tmp_path / "page.tex").write_text(preamble + r"\begin{document}\input{t.tex}\end{document}")
    command = [shutil.which("pdflatex"), "-interaction=batchmode", "-halt-on-error", "page.tex"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "passwd" not in (tmp_path / "page.log").read_text()


def test_a_figure_takes_any_name():
    with style():
        figure, ((axes,),) = panels(1, 1)
        axes.set_title("$x^$ 数")
        add_legend(figure, line_styles(["_hidden", *AWKWARD]))
        assert SavedFigure.of(figure, "f", "").files["pdf"].startswith(b"%PDF")
    assert [text.get_text() for text in figure.legends[0].texts] == ["_hidden", *AWKWARD]
