"""`semibench rank`: ranking the algorithms in any CSV file of results."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from semibench.analysis.ranks import SUPERVISED_ONLY, rank_table, rank_test
from semibench.common.errors import UserError, look_up
from semibench.data.sources.table_header import Table, read_rows

REQUIRED = ("dataset", "labels", "algorithm", "mean")
# Rows that differ in one of these columns are never ranked together.
GROUPS = ("source", "table", "domain", "part", "protocol", "metric")
# These tell the settings of one dataset apart.
DETAILS = ("backbone", "variant")
HIGHER_IS_BETTER = {"error": False, "accuracy": True}
GAPS = ("", "-", "–", "—", "na", "n/a", "nan", "none")  # noqa: RUF001
NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*%?(?:\s*(?:±|\+/?-).*)?")


def rank_file(file: Path, higher_is_better: bool = False) -> list[dict[str, Any]]:
    """A row for each algorithm of each group. One that cannot be ranked says what it is missing."""
    groups: dict[tuple[tuple[str, str], ...], dict[str, dict[str, float]]] = defaultdict(dict)
    spellings: dict[str, str] = {name: name for name in SUPERVISED_ONLY}

    def spelt(name: str) -> str:
        """The first spelling seen, ignoring case, spaces and dashes."""
        return spellings.setdefault(re.sub(r"[\s_-]", "", name.casefold()), name)

    for line, row in read_rows(Table(file, REQUIRED), REQUIRED, (*GROUPS, *DETAILS)):
        if not (row["dataset"] and row["labels"] and row["algorithm"]):
            raise UserError(f"{file}, line {line}: fill in its dataset, labels and algorithm")
        group = tuple((name, spelt(row[name])) for name in GROUPS if name in row)
        labels = re.sub(r"[.,]0$|[\s,.'](?=\d{3}\b)", "", row["labels"])
        details = filter(None, [row["dataset"], labels, *map(row.get, DETAILS)])
        setting = " ".join(map(spelt, details))
        column = groups[group].setdefault(setting, {})
        if (algorithm := spelt(row["algorithm"])) in column:
            raise UserError(
                f"{file}, line {line}: {algorithm} on {setting} appears twice; average the seeds "
                "first, or tell the rows apart with a `protocol` column"
            )
        column[algorithm] = _number(row["mean"], f"{file}, line {line}")
    ranked = [
        dict(group) | row
        for group, columns in groups.items()
        for row in _ranked(pd.DataFrame(columns), dict(group).get("metric"), higher_is_better)
    ]
    if not ranked:
        raise UserError(f"{file} has no algorithm to rank")
    return ranked


def _number(text: str, place: str) -> float:
    if text.casefold() in GAPS:
        return math.nan
    if not (match := NUMBER.fullmatch(text.casefold())):
        raise UserError(f"{place}: the mean {text!r} is not a number")
    return float(match[1].replace(",", "."))


def _ranked(
    means: pd.DataFrame, metric: str | None, higher_is_better: bool
) -> list[dict[str, Any]]:
    if metric and not higher_is_better:
        higher_is_better = look_up("metric", metric.casefold(), HIGHER_IS_BETTER)
    errors = -means if higher_is_better else means
    table, test = rank_table(errors), rank_test(errors)
    table["mean_error"] = means.mean(axis="columns")
    if higher_is_better:
        table = table.rename(columns={"mean_error": "mean_accuracy"})
    table = table.sort_values("friedman_rank", kind="stable")
    tests = {
        "settings": len(means.columns),
        "friedman_p": test and test.p_value,
        "critical_difference": test and test.critical_difference,
    }
    rows = []
    for name in [
        *table.index,
        *(n for n in means.index if n not in (*table.index, *SUPERVISED_ONLY)),
    ]:
        found = table.reindex([name]).iloc[0]
        numbers = {str(key): None if pd.isna(value) else value for key, value in found.items()}
        missing = list(means.columns[means.loc[name].isna()])
        rows.append({"algorithm": name} | numbers | tests | {"missing": missing})
    return rows
