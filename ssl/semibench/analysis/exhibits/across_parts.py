"""Exhibits that compare the parts of a study with each other, such as images against text."""

from collections.abc import Iterator, Mapping

import pandas as pd
import seaborn as sns
from scipy import stats

from semibench.analysis.exhibits.error_tables import (
    FAULTY,
    OURS,
    PUBLISHED,
    ErrorTable,
    caveats,
    error_tables,
)
from semibench.analysis.experiments import grouped, missing_runs_note
from semibench.analysis.figures import SavedFigure, panels
from semibench.analysis.ranks import final_ranks, rank_table
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable, number
from semibench.study.settings.exhibit import AcrossParts, Correlation, Exhibit

NOTES = {
    "ranks": "Final ranks among the algorithms that every part has. "
    "The spread is the highest minus the lowest.",
    "losses": "How many settings have a mean error above that of supervised, by however little.",
}
ByPart = Mapping[str, ErrorTable]


def ranks_or_losses(exhibit: AcrossParts, results: Results) -> Iterator[TextTable]:
    sources, notes = _sources(exhibit, results)
    tables = {
        source: final_ranks({part: table.errors for part, table in parts.items()})
        if exhibit.kind == "ranks"
        else _rank_column("worse_than_supervised", parts)
        for source, parts in sources.items()
    }
    rows = [
        [name, source + _mark(name, sources[source]), *(number(v, "g") for v in table.loc[name])]
        for name in dict.fromkeys(each.algorithm for each in results.of(exhibit.of))
        for source, table in tables.items()
        if name in table.index
    ]
    header = ["Algorithm", "Source", *tables[OURS].columns]
    yield TextTable(exhibit.name, exhibit.title, header, rows, [NOTES[exhibit.kind], *notes])


def correlation(exhibit: Correlation, results: Results) -> Iterator[SavedFigure]:
    sources, notes = _sources(exhibit, results)
    figure, (row,) = panels(1, len(sources), height=4)
    for axes, (title, parts) in zip(row, sources.items(), strict=True):
        means = _rank_column("mean_error", parts).dropna()
        x, y = means.columns[0], means.columns[-1]
        if len(means) > 2 and (means.nunique() > 1).all():
            sns.regplot(means, x=x, y=y, ci=None, line_kws={"linewidth": 1}, ax=axes)
            title += f": Pearson r = {stats.pearsonr(means[x], means[y]).statistic:.2f}"
        else:
            axes.scatter(means[x], means[y])
        for name, at in means.iterrows():
            label = f"{name}{_mark(str(name), parts)}"
            axes.annotate(label, (at[x], at[y]), (3, 3), textcoords="offset points", fontsize=7)
        axes.set(title=title, xlabel=f"Mean error in {x} (%)", ylabel=f"Mean error in {y} (%)")
        axes.margins(0.12)
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, notes)


def _sources(exhibit: Exhibit, results: Results) -> tuple[dict[str, ByPart], list[str]]:
    """Our errors, and the published ones if every part has some, with the notes on them."""
    by_part = {}
    for part in exhibit.of:
        benchmark = next((each for each in results.benchmarks if each.of == (part,)), None)
        protocols = grouped(results.of([part]), "protocol")
        for (protocol,), own in protocols.items():
            name = f"{part} ({protocol})" if len(protocols) > 1 else part
            by_part[name] = error_tables(own, benchmark)
    sources: dict[str, ByPart] = {
        source: {part: tables[source] for part, tables in by_part.items()}
        for source in (OURS, PUBLISHED)
        if all(source in tables for tables in by_part.values())
    }
    notes = missing_runs_note(results.of(exhibit.of))
    if PUBLISHED in sources:
        notes += caveats(sources[PUBLISHED].values(), results, ranked=True)
    return sources, notes


def _mark(algorithm: str, parts: ByPart) -> str:
    return f" {FAULTY}" if any(algorithm in each.faulty_rows for each in parts.values()) else ""


def _rank_column(name: str, parts: ByPart) -> pd.DataFrame:
    """One column of `rank_table` for each part."""
    return pd.DataFrame({part: rank_table(table.errors)[name] for part, table in parts.items()})
