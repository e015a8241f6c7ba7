"""Whether each remedy for imbalance or outliers beats the algorithm that it builds on."""

from collections.abc import Iterator, Sequence

from semibench.analysis.exhibits.findings import JUDGEMENT, judgement
from semibench.analysis.metrics import TITLES
from semibench.analysis.results import Results
from semibench.analysis.tables import Entry, mean_over_datasets, measured
from semibench.analysis.text_tables import TextTable, number

SHOWN = ("error", "tail_recall", "auroc")


def remedies(results: Results) -> Iterator[TextTable]:
    judged = results.comparisons.remedies
    for part in dict.fromkeys(group[0].cell.part for group, _ in judged):
        metrics = measured(SHOWN, results.of([part]))
        rows = [
            [_scope(group), group[0].cell.algorithm, *judgement(row)]
            + [_beside_base(group, metric) for metric in metrics]
            for group, row in judged
            if group[0].cell.part == part
        ]
        header = ["Task", "Algorithm", "Gain over its base", *JUDGEMENT[1:]]
        header += [TITLES[each] for each in metrics]
        title, note = f"{part}: remedies against their bases", "The base's figures are in brackets."
        yield TextTable(f"remedies-{part}", title, header, rows, [note])


def _scope(group: Sequence[Entry]) -> str:
    return f"mean over {len(group)} settings" if len(group) > 1 else group[0].title


def _beside_base(group: Sequence[Entry], metric: str) -> str:
    bases = [each.base for each in group if each.base]
    own, base = (number(mean_over_datasets(each, metric), ".1f") for each in (group, bases))
    return f"{own} ({base})" if own and base else own
