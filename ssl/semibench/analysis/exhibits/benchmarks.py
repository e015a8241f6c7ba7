"""Tables that put our errors beside published ones, and the diagram of their ranks."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.figure import Figure

from semibench.analysis.exhibits.error_tables import (
    FLAGGED,
    OPTIMISTIC,
    OURS,
    PUBLISHED,
    ErrorTable,
    MeanError,
    caveats,
    error_tables,
)
from semibench.analysis.experiments import grouped
from semibench.analysis.figures import SavedFigure
from semibench.analysis.ranks import SUPERVISED_ONLY, RankTest, rank_table, rank_test
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number, probability, with_spread
from semibench.study import catalogue
from semibench.study.settings.exhibit import Benchmark, Literature


def benchmark(exhibit: Benchmark, results: Results) -> Iterator[TextTable | SavedFigure]:
    """Each protocol gets its own table, so that different protocols are never ranked together."""
    protocols = grouped(results.of(exhibit.of), "protocol")
    for (protocol,), experiments in protocols.items():
        name, title = exhibit.name, exhibit.title
        if len(protocols) > 1:
            name, title = f"{name}-{protocol}", f"{title} ({protocol})"
        sources = error_tables(experiments, exhibit)
        yield TextTable(name, title, *_table(sources, exhibit), _notes(sources, exhibit, results))
        errors = sources[OURS].errors
        if exhibit.ranks and (test := rank_test(errors, results.rank_alpha)):
            ranks = rank_table(errors)["friedman_rank"]
            notes = [_rank_test_note(test, len(errors.columns)), *_unranked_note(sources[OURS])]
            figure = _rank_diagram(ranks, test)
            yield SavedFigure.of(figure, f"{name}-ranks", f"{title}: ranks", notes)


def _table(sources: dict[str, ErrorTable], exhibit: Benchmark) -> tuple[list[str], list[list[str]]]:
    ours, as_accuracy = sources[OURS], exhibit.metric == "accuracy"
    ranked = exhibit.ranks and len(ours.columns) > 1
    ranks = {source: rank_table(table.errors) for source, table in sources.items()}

    def shown(error: float) -> float:
        return 100 - error if as_accuracy else error

    def text(value: MeanError) -> str:
        return value.progress or f"{with_spread(shown(value.mean), value.std)} {value.mark}".strip()

    rows = []
    for name in ours.rows:
        for source, table in sources.items():
            if name not in table.rows:
                continue
            values = (table.values.get((name, column)) for column in ours.columns)
            row = [name, source, *(text(value) if value else "" for value in values)]
            # A rank over fewer settings could not be compared with ours.
            if ranked and name in ranks[source].index and table.columns == ours.columns:
                friedman, final, mean, _ = ranks[source].loc[name].to_numpy()
                row += [number(friedman), number(final, "g"), number(shown(mean))]
            elif ranked:
                row += ["" if name in SUPERVISED_ONLY else "not ranked", "", ""]
            rows.append(row if len(sources) > 1 else [name, *row[2:]])
    summaries = ["Friedman rank", "Final rank", f"Mean {exhibit.metric}"] * ranked
    return ["Algorithm", *["Source"] * (len(sources) > 1), *ours.columns, *summaries], rows


def _notes(sources: dict[str, ErrorTable], exhibit: Benchmark, results: Results) -> list[str]:
    notes = [f"Test {exhibit.metric} in percent; ± is the sample standard deviation over seeds."]
    if OPTIMISTIC in sources:
        notes.append("Best checkpoints are chosen on the test set, as in USB, which is optimistic.")
    if any(value.mark for value in sources[OURS].values.values()):
        notes.append(f"{FLAGGED} A run is flagged; its task's table says why.")
    if exhibit.ranks:
        notes += _unranked_note(sources[OURS])
    if PUBLISHED in sources:
        table = catalogue.published("results")[str(exhibit.published)]
        origins = "; ".join(dict.fromkeys(row["source"] for row in table))
        notes.append(f"Published: {origins}. USB's ± is the population standard deviation.")
        notes += caveats([sources[PUBLISHED]], results, ranked=exhibit.ranks)
    return notes


def _unranked_note(table: ErrorTable) -> list[str]:
    gaps = table.errors.isna().any(axis="columns")
    names = [str(name) for name, has_gap in gaps.items() if has_gap and name not in SUPERVISED_ONLY]
    return [f"Not ranked, for lack of runs: {', '.join(names)}."] if names else []


def _rank_test_note(test: RankTest, settings: int) -> str:
    outcome = "cannot tell these algorithms apart"
    if test.p_value <= test.alpha:
        outcome = f"tells apart mean ranks that differ by {test.critical_difference:.2f} (Nemenyi)"
    return (
        f"A bar joins algorithms that cannot be told apart. Over {settings} settings, Friedman's "
        f"test (p: {probability(test.p_value)}; level {test.alpha:.2g}) {outcome}. "
        "The test assumes independent settings, which is only roughly true of two on one dataset."
    )


def _rank_diagram(ranks: "pd.Series[float]", test: RankTest) -> Figure:
    """A critical-difference diagram (Demšar, 2006), with the best on the left."""
    ranks, groups = ranks.sort_values(kind="stable"), test.groups(ranks)
    count, half = len(ranks), math.ceil(len(ranks) / 2)
    first_name = 1 + 0.5 * len(groups)
    figure = Figure(figsize=(8.5, 0.24 * (first_name + half) + 0.8), layout="constrained")
    axes = figure.subplots()
    overhang = 0.03 * count
    for position, (name, rank) in enumerate(ranks.items()):
        on_left = position < half
        depth = first_name + (position if on_left else count - 1 - position)
        edge = 1 - overhang if on_left else count + overhang
        axes.plot([rank, rank, edge], [0, depth, depth], color="0.4", lw=0.8, clip_on=False)
        side = "right" if on_left else "left"
        axes.text(edge, depth, f" {name} ({rank:.2f}) ", ha=side, va="center", fontsize=9)
    for position, (best, worst) in enumerate(groups):
        depth, ends = 0.6 + 0.5 * position, [best - overhang / 8, worst + overhang / 8]
        axes.plot(ends, [depth] * 2, color="0.1", lw=3.5, solid_capstyle="round", clip_on=False)
    axes.set(xlim=(1, count), ylim=(first_name + half - 0.5, 0), yticks=[], xlabel="Friedman rank")
    axes.set_xticks(range(1, count + 1))
    axes.xaxis.set(label_position="top", ticks_position="top")
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.grid(visible=False)
    return figure


def literature(exhibit: Literature, results: Results) -> Iterator[TextTable]:
    def row(origin: str, setting: Sequence[str], supervised: float, error: float) -> list[str]:
        errors = [number(supervised), number(error) or "runs are missing"]
        return [*setting, origin, *errors, number(supervised - error)]

    ours = grouped(results.of(exhibit.of), "dataset", "labels", "algorithm")
    table, rows = catalogue.published("literature")[exhibit.published], []
    for setting in dict.fromkeys((e["dataset"], e["labels"], e["algorithm"]) for e in table):
        for each in table:
            if (each["dataset"], each["labels"], each["algorithm"]) == setting:
                errors = float(each["supervised"] or math.nan), float(each["error"])
                rows.append(row(each["reported_by"], setting, *errors))
        for experiment in ours.get((setting[0], int(setting[1]), setting[2]), []):
            supervised = experiment.baseline.mean() if experiment.baseline else math.nan
            rows.append(row(OURS, setting, supervised, experiment.mean()))
    header = ["Dataset", "Labels", "Algorithm", "Source", "Supervised", "Error", "Gain"]
    notes = ["Test error in percent. Earlier papers, quoted by Oliver et al., used other models."]
    notes += caveats([], results, ranked=False)
    yield TextTable(exhibit.name, exhibit.title, header, rows, notes)
