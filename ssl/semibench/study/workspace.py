"""Where everything lives in the folder in which studies run."""

from dataclasses import dataclass
from pathlib import Path

from semibench.study.plan import RunSpec
from semibench.study.run_folder import RunFolder
from semibench.study.settings.backbone import Weights
from semibench.study.settings.dataset import DatasetSpec
from semibench.study.settings.derived_data import Derived
from semibench.study.settings.split import SplitSpec


@dataclass(frozen=True)
class Workspace:
    root: Path = Path()

    def raw(self, name: str) -> Path:
        return self.root / "data" / "raw" / name

    def store(self, dataset: DatasetSpec) -> Path:
        return self.root / "data" / "prepared" / dataset.key

    def split(self, split: SplitSpec) -> Path:
        name = f"{split.labels}-seed{split.seed}-{split.id}.npz"
        return self.root / "data" / "splits" / split.dataset.key / name

    def derived(self, spec: Derived) -> Path:
        return self.root / "data" / "derived" / f"{type(spec).__name__.lower()}-{spec.key}"

    def weights(self, weights: Weights) -> Path:
        return self.root / "data" / "backbones" / weights.key

    def remakeable(self, spec: RunSpec) -> dict[str, Path]:
        """A run's inputs that may differ when made again, by the names of their digests."""
        folders = {"data": self.store(spec.dataset)}
        if (weights := spec.backbone.weights) and not weights.content:
            folders["weights"] = self.weights(weights)
        if spec.translation:
            folders["translation"] = self.derived(spec.translation)
        return folders

    def run(self, key: str) -> RunFolder:
        return RunFolder(self.root / "results" / "runs" / key)

    def results(self, study: str) -> Path:
        return self.root / "results" / study

    def logs(self, study: str) -> Path:
        return self.root / "logs" / study

    def last_plan(self, study: str) -> Path:
        """Not among the logs, which get shared: a plan has whole addresses, tokens included."""
        return self.scratch / "last" / study / "plan.json"

    def last_plans(self) -> list[Path]:
        return sorted(self.scratch.glob("last/*/plan.json"))

    def log(self, study: str, rule: str, job: str) -> Path:
        return self.logs(study) / rule / f"{job}.log"

    @property
    def cluster_file(self) -> Path:
        return self.root / "cluster.yaml"

    @property
    def scratch(self) -> Path:
        return self.root / ".semibench"
