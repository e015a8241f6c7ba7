"""The head of a report: what unlabelled data gained, and what each remedy gained on its base."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from semibench.analysis.experiments import Experiment, mean_over_datasets, measured
from semibench.analysis.figures import SavedFigure
from semibench.analysis.gains import GainRow, scope_of
from semibench.analysis.metrics import METRIC_TITLES
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number, probability

COLOURS = {"helps": "#116329", "hurts": "#a40e26", "cannot tell": "#6e7781"}
GAIN_HEADER = ["Gain over supervised", "95% interval", "Adjusted p", "Verdict"]
# With fewer algorithms, a figure adds nothing to the table.
FEWEST_DRAWN = 4


def gain_cells(row: GainRow) -> list[str]:
    """The cells under `GAIN_HEADER`."""
    interval = " to ".join(
        filter(None, (number(row[k], "+.1f") for k in ("gain_low", "gain_high")))
    )
    return [number(row["gain"], "+.2f"), interval, probability(row["p_adjusted"]), row["verdict"]]


def findings(results: Results) -> Iterator[tuple[str, list[TextTable | SavedFigure]]]:
    """For each part and protocol: the finding as a sentence, with its table and figure."""
    table = results.gains.findings
    for (part, protocol), frame in table.groupby(["part", "protocol"], sort=False):
        rows = frame.to_dict("records")
        name, title = f"gains-{part}", f"{part}: {rows[0]['scope']}"
        if table.loc[table["part"] == part, "protocol"].nunique() > 1:
            name, title = f"{name}-{protocol}", f"{part} ({protocol}): {rows[0]['scope']}"
        items: list[TextTable | SavedFigure] = [_table(name, title, rows)]
        tested = sorted((r for r in rows if r["verdict"] in COLOURS), key=lambda r: -r["gain"])
        if len(tested) >= FEWEST_DRAWN:
            items.append(SavedFigure.of(_forest_plot(tested), name, title))
        yield _sentence(rows, tested), items


def _table(name: str, title: str, rows: Sequence[GainRow]) -> TextTable:
    counts = ["Settings", "Helps in", "Hurts in"] if any(row["tasks"] > 1 for row in rows) else []
    lines = []
    for row in rows:
        cells = [row["algorithm"], number(row["mean"]), *gain_cells(row)]
        if counts:
            verdicts = (row["helps_in"], row["hurts_in"]) if row["verdict"] else ("", "")
            cells += map(str, [row["tasks"], *verdicts])
        lines.append([*cells, row["flags"]])
    header = ["Algorithm", METRIC_TITLES["error"], *GAIN_HEADER, *counts, "Flags"]
    return TextTable(name, title, header, lines)


def _sentence(rows: Sequence[GainRow], tested: Sequence[GainRow]) -> str:
    """`tested` are the finished comparisons, the largest gain first."""
    if not tested:
        return "Nothing can be compared until supervised and another algorithm have all their runs."
    helping, hurting = ([r for r in tested if r["verdict"] == each] for each in ("helps", "hurts"))
    best = (helping or tested)[0]
    if helping:
        words = (
            f"Unlabelled data helps: {best['algorithm']} cuts error by {best['gain']:.1f} points."
        )
    elif len(hurting) == len(tested):
        words = "Unlabelled data hurts with every algorithm compared."
    else:
        words = (
            f"Cannot tell whether unlabelled data helps. The best mean gain is {best['gain']:+.1f} "
            f"points, by {best['algorithm']}, but that may be due to chance."
        )
        if len(tested) > 1:
            gaining = sum(row["gain"] > 0 for row in tested)
            words += f" {gaining} of {len(tested)} algorithms gain on average."
    remarks = {
        "It hurts with": hurting if len(hurting) < len(tested) else [],
        "In some settings it helps with": [r for r in tested if r["helps_in"] and not helping],
        "In some settings it hurts with": [r for r in tested if r["hurts_in"] and r not in hurting],
        "Runs are missing for": [row for row in rows if row["verdict"] == "incomplete"],
    }
    for opening, named in remarks.items():
        if named:
            words += f" {opening} {', '.join(row['algorithm'] for row in named)}."
    return words


def _forest_plot(rows: Sequence[GainRow]) -> Figure:
    figure = Figure(figsize=(7, 0.24 * len(rows) + 0.9), layout="constrained")
    axes = figure.subplots()
    for verdict, colour in COLOURS.items():
        if own := [at for at, row in enumerate(rows) if row["verdict"] == verdict]:
            gain, low, high = (
                [rows[at][k] for at in own] for k in ("gain", "gain_low", "gain_high")
            )
            axes.hlines(own, low, high, color=colour, linewidth=1.4)
            axes.plot(gain, own, "o", color=colour, markersize=5, label=verdict)
    axes.axvline(0, color="0.1", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row["algorithm"] for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="Points of test error saved, with 95% interval")
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def remedies(results: Results) -> Iterator[TextTable]:
    """For each part: whether its remedies for imbalance or outliers beat their base algorithms."""
    tested = results.gains.remedies
    for part in dict.fromkeys(group[0].cell.part for group, _ in tested):
        metrics = measured(("error", "tail_recall", "auroc"), results.of([part]))
        rows = [
            [scope_of(group[0], len(group)), group[0].algorithm, *gain_cells(row)]
            + [_beside_base(group, metric) for metric in metrics]
            for group, row in tested
            if group[0].cell.part == part
        ]
        header = ["Task", "Algorithm", "Gain over its base", *GAIN_HEADER[1:]]
        header += [METRIC_TITLES[each] for each in metrics]
        title = f"{part}: remedies against their base algorithms"
        yield TextTable(f"remedies-{part}", title, header, rows, ["In brackets: the base's value."])


def _beside_base(group: Sequence[Experiment], metric: str) -> str:
    bases = [each.base for each in group if each.base]
    own, base = (number(mean_over_datasets(each, metric), ".1f") for each in (group, bases))
    return f"{own} ({base})" if own and base else own
