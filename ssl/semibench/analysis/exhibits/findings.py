"""The head of a report: what unlabelled data did, in words, as a table and as a figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from semibench.analysis.figures import SavedFigure
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number, probability

Row = dict[Any, Any]

COLOURS = {"helps": "#116329", "hurts": "#a40e26", "cannot tell": "#6e7781"}
JUDGEMENT = ["Gain over supervised", "95% interval", "Adjusted p", "Verdict"]
# Below this many, a figure adds nothing to the table.
FEWEST_DRAWN = 4


@dataclass(frozen=True)
class Finding:
    sentence: str
    sheet: TextTable
    picture: SavedFigure | None


def judgement(row: Row) -> list[str]:
    ends = [number(row[end], "+.1f") for end in ("gain_low", "gain_high")]
    interval = " to ".join(filter(None, ends))
    return [number(row["gain"], "+.2f"), interval, probability(row["p_adjusted"]), row["verdict"]]


def findings(results: Results) -> Iterator[Finding]:
    table = results.comparisons.findings
    for (part, protocol), frame in table.groupby(["part", "protocol"], sort=False):
        rows = frame.to_dict("records")
        several = table.loc[table["part"] == part, "protocol"].nunique() > 1
        name = f"gains-{part}-{protocol}" if several else f"gains-{part}"
        title = f"{part}{f' ({protocol})' * several}: {rows[0]['scope']}"
        pooled = frame["tasks"].max() > 1
        counts = (
            {"Settings": "tasks", "Helps in": "helps_in", "Hurts in": "hurts_in"} if pooled else {}
        )
        cells = [
            [row["algorithm"], number(row["mean"]), *judgement(row)]
            + [str(row[key]) if row["verdict"] or key == "tasks" else "" for key in counts.values()]
            + [row["flags"]]
            for row in rows
        ]
        header = ["Algorithm", "Test error (%)", *JUDGEMENT, *counts, "Flags"]
        judged = sorted(
            (row for row in rows if row["verdict"] in COLOURS), key=lambda r: -r["gain"]
        )
        picture = (
            SavedFigure.of(_forest(judged), name, title) if len(judged) >= FEWEST_DRAWN else None
        )
        yield Finding(_sentence(rows, judged), TextTable(name, title, header, cells), picture)


def _sentence(rows: Sequence[Row], judged: Sequence[Row]) -> str:
    """`judged` are the finished comparisons, the largest gain first."""
    if not judged:
        return (
            "There is no comparison yet: it needs all runs of supervised and of another algorithm."
        )
    helping, hurting = ([r for r in judged if r["verdict"] == each] for each in ("helps", "hurts"))
    best = (helping or judged)[0]
    if helping:
        words = f"Unlabelled data helps: {best['algorithm']} saves {best['gain']:.1f} points."
    elif len(hurting) == len(judged):
        words = "Unlabelled data hurts with every algorithm compared."
    else:
        words = (
            f"Cannot tell whether unlabelled data helps. The best mean gain is {best['gain']:+.1f} "
            f"points, by {best['algorithm']}, but these seeds do not rule out chance."
        )
        if len(judged) > 1:
            gaining = sum(row["gain"] > 0 for row in judged)
            words += f" {gaining} of {len(judged)} algorithms gain on average."
    remarks = {
        "It hurts with": hurting if len(hurting) < len(judged) else [],
        "In some settings it helps with": [r for r in judged if r["helps_in"] and not helping],
        "In some settings it hurts with": [r for r in judged if r["hurts_in"] and r not in hurting],
        "Runs are missing for": [row for row in rows if row["verdict"] == "incomplete"],
    }
    for opening, named in remarks.items():
        if named:
            words += f" {opening} {', '.join(row['algorithm'] for row in named)}."
    return words


def _forest(rows: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(7, 0.24 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    for verdict, colour in COLOURS.items():
        own = {at: row for at, row in enumerate(rows) if row["verdict"] == verdict}
        gains, lows, highs = (
            [r[k] for r in own.values()] for k in ("gain", "gain_low", "gain_high")
        )
        if own:
            axes.hlines(list(own), lows, highs, color=colour, linewidth=1.4)
            axes.plot(gains, list(own), "o", color=colour, markersize=5, label=verdict)
    axes.axvline(0, color="0.1", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row["algorithm"] for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="Points of test error saved, with 95% interval")
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure
