"""What all figures share: their style, their colours and their files."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import matplotlib
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from semibench.analysis.ranks import SUPERVISED_ONLY
from semibench.common.files import atomic

DOTS_PER_INCH = 130
DISTINCT_COLOURS = [0, 1, 2, 3, 4, 9, 5]  # of seaborn's colorblind palette, without its grey
DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
# Without dates and versions, equal results give equal files.
METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


@dataclass(frozen=True)
class SavedFigure:
    """A figure as the bytes of its PNG and PDF files."""

    subfolder: ClassVar[str] = "figures"
    name: str
    title: str
    files: dict[str, bytes]
    inches: float
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, figure: Figure, name: str, title: str, notes: Sequence[str] = ()) -> Self:
        files = {}
        for kind, metadata in METADATA.items():
            stream = io.BytesIO()
            figure.savefig(stream, format=kind, dpi=DOTS_PER_INCH, metadata=metadata)
            figure.set_layout_engine("none")  # laying out takes as long as drawing
            files[kind] = stream.getvalue()
        return cls(name, title, files, figure.get_figwidth(), notes)

    def write(self, folder: Path) -> None:
        for kind, content in self.files.items():
            with atomic(folder / f"{self.name}.{kind}") as stream:
                stream.write(content)


@contextmanager
def style() -> Iterator[None]:
    """Draw figures inside this. A dollar sign in a name then does not begin a formula."""
    own = {"text.parse_math": False, "pdf.fonttype": 42, "axes.titlesize": 10, "grid.color": "0.9"}
    with matplotlib.rc_context(sns.axes_style("whitegrid") | own), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(
    rows: int,
    columns: int,
    width: float = 4.6,
    height: float = 3.4,
    margins: tuple[float, float] = (1.6, 0),
    **options: Any,
) -> tuple[Figure, list[list[Axes]]]:
    """A grid of panels, sized in inches. The default margins leave room for a legend."""
    size = (columns * width + margins[0], rows * height + margins[1])
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).tolist()


def line_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The baselines are grey. Beyond seven lines, colours come again with other dashes."""
    names = list(dict.fromkeys(names))
    palette = [sns.color_palette("colorblind")[each] for each in DISTINCT_COLOURS]
    styles = {}
    for position, name in enumerate(name for name in names if name not in SUPERVISED_ONLY):
        round_, colour = divmod(position, len(palette))
        styles[name] = {"color": palette[colour], "linestyle": DASHES[round_ % len(DASHES)]}
    for name, grey in zip(SUPERVISED_ONLY, ("0.1", "0.6", "0.35"), strict=True):
        styles[name] = {"color": grey, "linestyle": ":"}
    return {name: styles[name] for name in names}


def add_legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    handles = [Line2D([], [], **each) for each in styles.values()]
    figure.legend(handles, list(styles), loc="outside right center", frameon=False, fontsize=8)
