"""Exhibits that compare the parts of a study with each other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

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
from semibench.analysis.figures import SavedFigure, panels
from semibench.analysis.ranks import final_ranks, rank_table
from semibench.analysis.results import Results, left_out
from semibench.analysis.tables import grouped
from semibench.analysis.text_tables import TextTable, number
from semibench.study.settings.exhibit import AcrossParts, Correlation, Exhibit

BackboneInputs = dict[str, dict[str, ErrorTable]]


def _sources(parts: Sequence[str], results: Results) -> BackboneInputs:
    """By source and then by part. A source that lacks a part is left out."""
    by_part = {}
    for part in parts:
        exhibit = next((each for each in results.benchmarks if each.of == (part,)), None)
        protocols = grouped(results.of([part]), "protocol")
        for (protocol,), entries in protocols.items():
            by_part[f"{part} ({protocol})" if len(protocols) > 1 else part] = error_tables(
                entries, exhibit
            )
    return {
        source: {part: sources[source] for part, sources in by_part.items()}
        for source in (OURS, PUBLISHED)
        if all(source in sources for sources in by_part.values())
    }


def _mark(algorithm: str, parts: Mapping[str, ErrorTable]) -> str:
    return f" {FAULTY}" * any(algorithm in error_table.faulty for error_table in parts.values())


def _notes(exhibit: Exhibit, sources: BackboneInputs, results: Results) -> list[str]:
    published = sources.get(PUBLISHED)
    notes = caveats(published.values(), results, ranked=True) if published else []
    return [*left_out(results.of(exhibit.of)), *notes]


def _sheet(
    exhibit: Exhibit,
    results: Results,
    summarise: Callable[[dict[str, pd.DataFrame]], pd.DataFrame],
    note: str,
) -> TextTable:
    sources = _sources(exhibit.of, results)
    tables = {
        source: summarise({part: error_table.errors for part, error_table in parts.items()})
        for source, parts in sources.items()
    }
    rows = [
        [name, source + _mark(name, sources[source]), *(number(v, "g") for v in table.loc[name])]
        for name in dict.fromkeys(each.cell.algorithm for each in results.of(exhibit.of))
        for source, table in tables.items()
        if name in table.index
    ]
    header = ["Algorithm", "Source", *tables[OURS].columns]
    return TextTable(
        exhibit.name, exhibit.title, header, rows, [note, *_notes(exhibit, sources, results)]
    )


def _column(name: str, errors: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame({part: rank_table(each)[name] for part, each in errors.items()})


def ranks(exhibit: AcrossParts, results: Results) -> Iterator[TextTable]:
    note = "Final ranks among the algorithms that every part has, and the highest minus the lowest."
    yield _sheet(exhibit, results, final_ranks, note)


def losses(exhibit: AcrossParts, results: Results) -> Iterator[TextTable]:
    note = "How many settings have a mean error above that of supervised, by however little."
    yield _sheet(exhibit, results, partial(_column, "worse_than_supervised"), note)


def correlation(exhibit: Correlation, results: Results) -> Iterator[SavedFigure]:
    sources = _sources(exhibit.of, results)
    figure, (row,) = panels(1, len(sources), height=4)
    for axes, (source, parts) in zip(row, sources.items(), strict=True):
        means = _column(
            "mean_error", {part: error_table.errors for part, error_table in parts.items()}
        ).dropna()
        x, y = means.columns[0], means.columns[-1]
        title = source
        if len(means) > 2 and (means.nunique() > 1).all():
            sns.regplot(means, x=x, y=y, ci=None, line_kws={"linewidth": 1}, ax=axes)
            title += f": Pearson r = {stats.pearsonr(means[x], means[y]).statistic:.2f}"
        else:
            axes.scatter(means[x], means[y])
        for name, point in means.iterrows():
            place = (point[x], point[y])
            axes.annotate(
                f"{name}{_mark(str(name), parts)}",
                place,
                (3, 3),
                textcoords="offset points",
                fontsize=7,
            )
        axes.set(title=title, xlabel=f"Mean error in {x} (%)", ylabel=f"Mean error in {y} (%)")
        axes.margins(0.12)
    yield SavedFigure.of(figure, exhibit.name, exhibit.title, _notes(exhibit, sources, results))
