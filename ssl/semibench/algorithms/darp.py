from pydantic import Field, PositiveInt
from torch import Tensor, nn

from semibench.algorithms.base import Algorithm, SelfTeaching, Step, Targets
from semibench.algorithms.parts import normalise, relabelled, step_at, write_rows
from semibench.algorithms.running import uniform
from semibench.algorithms.wrapper import Wrapper
from semibench.study.settings import Start

NEWTON_STEPS = 5


class DARP(Wrapper):
    """Pseudo-labels are refined until they have the labels' class shares (Kim et al., 2020).

    The latest q of every unlabelled example is stored. From `start` on, labels come from a table
    that is close to those and has the right column sums. The weights are still the base's.
    """

    class Settings(Algorithm.Settings):
        start: Start = 200 / 256
        refine_every: PositiveInt = 10
        # A class keeps this many times as many of its largest entries as it should have examples.
        slack: float = Field(2.0, ge=1)
        rounds: PositiveInt = 10

    settings: Settings
    name = "darp"
    components = ["alignment", "memory bank"]

    def __init__(self, settings: Settings, base: SelfTeaching) -> None:
        super().__init__(settings, base)
        task = self.task
        self.first_step = step_at(settings.start, task)
        self.sizes: Tensor = nn.Buffer(task.unlabelled * normalise(task.label_counts))
        self.latest: Tensor = nn.Buffer(uniform(task).repeat(task.unlabelled, 1))
        self.refined: Tensor = nn.Buffer(self.latest.clone())

    def decide(self, step: Step, q: Tensor) -> Targets:
        settings, targets = self.settings, super().decide(step, q)
        write_rows(self.latest, step.unlabelled_positions, targets.probabilities)
        if step.index < self.first_step:
            return targets
        if (step.index - self.first_step) % settings.refine_every == 0:
            kept = largest_entries(self.latest, self.sizes, settings.slack)
            self.refined.copy_(refine(kept, self.sizes, settings.rounds))
        return relabelled(targets, self.refined[step.unlabelled_positions])


def largest_entries(beliefs: Tensor, sizes: Tensor, slack: float) -> Tensor:
    """Keep each class's largest entries, scale them to its size, and normalise the rows."""
    ranks = beliefs.argsort(dim=0, descending=True, stable=True).argsort(0)
    kept = beliefs * (ranks < (slack * sizes).floor().clamp(min=1))
    return normalise(normalise(kept.T).T * sizes + 1e-6)


def refine(beliefs: Tensor, sizes: Tensor, rounds: int) -> Tensor:
    """Minimises Σ_i KL(Q_i || A_i) / h_i, for distributions Q_i whose sum is `sizes`.

    h_i is the entropy of A_i, so confident rows change least. Q_ic ∝ A_ic exp(-h_i v_c), and each
    round solves for every v_c by Newton's method, in logarithms so that nothing overflows.
    """
    logs = beliefs.double().log()
    entropies = -(beliefs * logs).sum(1, keepdim=True)
    for _ in range(rounds):
        for _ in range(NEWTON_STEPS):
            excess = logs.logsumexp(0) - sizes.log()
            logs = logs - entropies * excess / (entropies * logs.softmax(0)).sum(0)
        logs = logs.log_softmax(1)
    return logs.exp()
