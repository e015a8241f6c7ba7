"""Everything that is known about a study's runs, for the report's tables and figures to draw on."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from semibench.analysis.ranks import REFERENCES, is_testable
from semibench.analysis.scores import Scorer
from semibench.analysis.statistics import ALPHA
from semibench.analysis.tables import Comparisons, Entry, entries_of, grouped
from semibench.study.plan import Plan
from semibench.study.settings.exhibit import AnyExhibit, Benchmark
from semibench.study.workspace import Workspace


class Results:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self.plan, self.workspace = plan, workspace
        self.scorer = Scorer(plan, workspace)
        keys = dict.fromkeys(cell.run for cell in plan.cells)
        self.scores = {key: self.scorer.score(key) for key in keys}
        self.entries = entries_of(plan, self.scores)
        self.comparisons = Comparisons(self.entries, has_rank_tests=bool(self._rank_tests))

    @cached_property
    def exhibits(self) -> dict[str, list[AnyExhibit]]:
        """By chapter, each with its parts spelt out. One that lacks a part is left out."""
        parts = {cell.part for cell in self.plan.cells}
        return {
            chapter.name: [
                each if each.of else each.replace(of=[p for p in chapter.parts if p in parts])
                for each in chapter.exhibits
                if parts.issuperset(each.of)
            ]
            for chapter in self.plan.chapters
        }

    def of(self, parts: Sequence[str]) -> list[Entry]:
        return [entry for entry in self.entries if entry.cell.part in parts]

    @property
    def rank_alpha(self) -> float:
        """Each rank test's share of the report's chance of a false claim."""
        return ALPHA / self.comparisons.kinds / max(1, self._rank_tests)

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [e for each in self.exhibits.values() for e in each if isinstance(e, Benchmark)]

    @cached_property
    def _rank_tests(self) -> int:
        return sum(
            is_testable(
                len({e.cell.algorithm for e in own} - {*REFERENCES}), len({e.task for e in own})
            )
            for exhibit in self.benchmarks
            if exhibit.ranks
            for own in grouped(self.of(exhibit.of), "protocol").values()
        )


def left_out(entries: Iterable[Entry]) -> list[str]:
    """The note for a figure that cannot show all that it should."""
    names = dict.fromkeys(each.cell.algorithm for each in entries if not each.complete)
    return [f"Left out where runs are missing: {', '.join(names)}."] if names else []
