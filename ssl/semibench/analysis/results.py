"""A study's scores, experiments and gains: what each table and figure is made from."""

from collections.abc import Sequence

from semibench.analysis.experiments import Experiment, experiments_of, grouped
from semibench.analysis.gains import Gains
from semibench.analysis.ranks import SUPERVISED_ONLY, is_testable
from semibench.analysis.scores import Scorer
from semibench.analysis.statistics import ALPHA
from semibench.study.plan import Plan
from semibench.study.settings.exhibit import Benchmark
from semibench.study.workspace import Workspace


class Results:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self.plan, self.workspace = plan, workspace
        self.scorer = Scorer(plan, workspace)
        keys = dict.fromkeys(cell.run for cell in plan.cells)
        self.scores = {key: self.scorer.score(key) for key in keys}
        self.experiments = experiments_of(plan.cells, self.scores)
        self.parts = list(dict.fromkeys(cell.part for cell in plan.cells))
        # By chapter, each with `of` filled in. One is left out if `only` dropped a part it names.
        self.exhibits = {
            chapter.name: [
                each.replace(of=each.of or [part for part in chapter.parts if part in self.parts])
                for each in chapter.exhibits
                if set(each.of) <= set(self.parts)
            ]
            for chapter in plan.chapters
        }
        exhibits = (each for own in self.exhibits.values() for each in own)
        self.benchmarks = [each for each in exhibits if isinstance(each, Benchmark)]
        rank_tests = sum(
            is_testable(
                len({e.algorithm for e in own} - {*SUPERVISED_ONLY}), len({e.task for e in own})
            )
            for exhibit in self.benchmarks
            if exhibit.ranks
            for own in grouped(self.of(exhibit.of), "protocol").values()
        )
        self.gains = Gains(self.experiments, has_rank_tests=bool(rank_tests))
        # The significance level of each rank test.
        self.rank_alpha = ALPHA / self.gains.families / max(1, rank_tests)

    def of(self, parts: Sequence[str]) -> list[Experiment]:
        return [each for each in self.experiments if each.cell.part in parts]

    def task_title(self, experiment: Experiment) -> str:
        """With the part's name, if the study has several parts."""
        prefix = f"{experiment.cell.part}: " if len(self.plan.chapters) > 1 else ""
        return prefix + experiment.title
