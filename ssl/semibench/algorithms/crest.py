from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Algorithm, Recruits, Scan, SelfTeaching, Step
from semibench.algorithms.parts import count, normalise, rank_in_class
from semibench.algorithms.running import Alignment
from semibench.algorithms.wrapper import Wrapper
from semibench.study.settings import Decay, Share


class CReST(Wrapper):
    """Each generation labels examples for the next, most in rare classes (Wei et al., 2021).

    With the classes sorted from the largest down, class c pseudo-labels the most confident share
    (n_(C-1-c) / n_0)^exponent of the examples predicted as c. Each generation starts afresh.
    """

    class Settings(Algorithm.Settings):
        generations: PositiveInt = 6
        exponent: NonNegativeFloat = 1 / 3

    settings: Settings
    name = "crest"
    components = ["generations", "resampling", "pool scan"]

    def recruit(self, scan: Scan) -> Recruits | None:
        if self.task.generation + 1 == self.settings.generations:
            return None
        probabilities, counts = scan.pool_probabilities().cpu(), self.task.label_counts
        mirrored = counts.sort().values[counts.argsort(descending=True, stable=True).argsort()]
        classes = probabilities.argmax(1)
        quotas = (mirrored / counts.max()) ** self.settings.exponent * count(classes, len(counts))
        positions = (rank_in_class(probabilities) < quotas.floor()[classes]).nonzero()[:, 0]
        return Recruits(positions.numpy(), classes[positions].numpy())


class CReSTPlus(CReST):
    """CReST, with q aligned to class shares that flatten over the generations (Wei et al., 2021).

    They are norm(π^t), with π those of the real labels and t falling from 1 to `last_exponent`.
    """

    class Settings(CReST.Settings):
        last_exponent: Share = 0.5
        decay: Decay = 0.999

    name = "crest+"
    components = [*CReST.components, "alignment"]

    def __init__(self, settings: Settings, base: SelfTeaching) -> None:
        super().__init__(settings, base)
        progress = self.task.generation / max(1, settings.generations - 1)
        t = 1 - progress * (1 - settings.last_exponent)
        self.prior: Tensor = nn.Buffer(normalise(self.task.label_counts**t))
        self.align = Alignment.exponential(settings.decay, self.task)

    def belief(self, step: Step) -> Tensor:
        return self.align.forward(super().belief(step), self.prior)
