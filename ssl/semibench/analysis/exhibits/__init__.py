"""The tables and figures of a report. A study's `exhibits` choose among them by kind."""

from collections.abc import Callable, Iterable
from typing import Any

from semibench.analysis.exhibits import benchmarks, cost, curves, domains, network_plots, validation
from semibench.analysis.figures import SavedFigure
from semibench.analysis.results import Results
from semibench.analysis.text_tables import TextTable

KINDS: dict[str, Callable[[Any, Results], Iterable[TextTable | SavedFigure]]] = {
    "benchmark": benchmarks.benchmark,
    "literature": benchmarks.literature,
    "ranks": domains.ranks,
    "losses": domains.losses,
    "correlation": domains.correlation,
    "cost": cost.cost,
    "curves": curves.curves,
    "trend": curves.trend,
    "validation": validation.small_sets,
    "tsne": network_plots.tsne,
    "boundaries": network_plots.boundaries,
    "confidence": network_plots.confidence,
}
