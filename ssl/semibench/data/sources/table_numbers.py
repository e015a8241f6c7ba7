"""Numbers as people write them in tables."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
LARGEST = 1e38
DECORATION = re.compile(r"[\s'’$€£¥%]")  # noqa: RUF001
FORMS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?", re.A
    )
    for mark, other in (".,", ",.")
}


def parse_number(cell: str, mark: str) -> float | None:
    """NaN if it is missing, and `None` if it is no finite number with this decimal mark."""
    value = math.inf
    if mark == "." and cell[-1:].isdigit() and "_" not in cell:
        with suppress(ValueError):  # the usual case, at a tenth of the cost
            value = float(cell)
    if value == math.inf:
        plain = unicodedata.normalize("NFKC", cell).lower().replace("−", "-")
        if plain in MISSING:
            return math.nan
        if FORMS[mark].fullmatch(plain := DECORATION.sub("", plain)):
            value = float(plain.replace("," if mark == "." else ".", "").replace(",", "."))
    return value if abs(value) < LARGEST else None


def numbers_in(cell: str) -> list[str]:
    """A cell can hold a whole vector, as a list in brackets."""
    return cell[1:-1].replace(" ", "").split(",") if cell[:1] + cell[-1:] == "[]" else [cell]


def decimal_mark(cells: Iterable[str], usual: str = ".") -> str:
    """The one with which more of the cells are numbers. For 1,234 alone, the `usual` one."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    fits = {mark: sum(parse_number(each, mark) is not None for each in marked) for mark in ".,"}
    return max(fits, key=lambda mark: (fits[mark], mark == usual))
