"""The tables and figures of a study's report.

To add one, write a function in this package that yields a `TextTable` or a `SavedFigure`; `cost.py`
has an example of each sort below. The report shows it and writes its files.

- If every report is to have it, it takes the `Results`. List it in `IN_EVERY_REPORT`.
- If a study is to ask for it under `exhibits`, it takes its settings and the `Results`. List it
  in `KINDS`, and add its settings to `AnyExhibit` in `study/settings/exhibit.py`.
"""

from collections.abc import Callable, Iterable
from typing import Any

from semibench.analysis.exhibits import (
    across_parts,
    benchmarks,
    cost,
    curves,
    data_and_tuning,
    network_plots,
    small_validation,
)
from semibench.analysis.figures import SavedFigure
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable

Item = TextTable | SavedFigure

IN_EVERY_REPORT: list[Callable[[Results], Iterable[Item]]] = [
    data_and_tuning.tuning,
    cost.cost_by_algorithm,
    data_and_tuning.datasets,
]

KINDS: dict[str, Callable[[Any, Results], Iterable[Item]]] = {
    "benchmark": benchmarks.benchmark,
    "literature": benchmarks.literature,
    "ranks": across_parts.ranks_or_losses,
    "losses": across_parts.ranks_or_losses,
    "correlation": across_parts.correlation,
    "cost": cost.cost_by_dataset,
    "curves": curves.curves,
    "trend": curves.trend,
    "validation": small_validation.small_sets,
    "tsne": network_plots.network_plot,
    "boundaries": network_plots.network_plot,
    "confidence": network_plots.network_plot,
}
