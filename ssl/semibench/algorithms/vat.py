import torch
from pydantic import PositiveFloat
from torch import Tensor

from semibench.algorithms.base import Step, Targets
from semibench.algorithms.consistency import Consistency
from semibench.algorithms.parts import kl_divergence, soft_targets
from semibench.augment.views import WEAK
from semibench.data.batches import Inputs


class VAT(Consistency):
    """Predictions resist the small perturbation that changes them most (Miyato et al., 2018).

    The unlabelled loss is KL(q || p(weak + r)), with q = p(weak). r has norm epsilon and
    follows that divergence's gradient at a random point xi away (one power iteration).
    """

    class Settings(Consistency.Settings):
        epsilon: PositiveFloat = 6.0
        # The published 1e-6 is below float32's resolution, and gives a random direction.
        xi: PositiveFloat = 1e-2

    settings: Settings
    name = "vat"
    components = ["consistency", "adversarial"]

    def targets(self, step: Step) -> Targets:
        # `direction` measures a tiny change from this pass, so both share dropout and use float32.
        return soft_targets(step.run(step.inputs(WEAK), noise="clean", exact=True).probabilities)

    def unlabelled_loss(self, step: Step, targets: Targets) -> Tensor:
        inputs = step.inputs(WEAK)
        perturbation = self.settings.epsilon * self.direction(step, inputs, targets.labels)
        logits = step.run(inputs + perturbation, noise="adversarial").logits
        return (targets.weights * kl_divergence(targets.labels, logits)).mean()

    def direction(self, step: Step, inputs: Inputs, clean: Tensor) -> Tensor:
        start = _unit(step.normal_like(inputs.values, "probe"), inputs.mask)
        probe = (self.settings.xi * start).requires_grad_()
        logits = step.run(inputs + probe, noise="clean", exact=True).logits
        (gradient,) = torch.autograd.grad(kl_divergence(clean, logits).mean(), probe)
        return _unit(gradient, inputs.mask)


class VATEntMin(VAT):
    """VAT with entropy minimisation (Miyato et al., 2018). USB's tables call this VAT."""

    class Settings(VAT.Settings):
        entropy_weight: PositiveFloat = 0.06

    name = "vat_entmin"
    components = [*VAT.components, "entropy"]


def _unit(vectors: Tensor, mask: Tensor | None) -> Tensor:
    """Scale each example to norm 1 over its real positions, and leave padding at zero."""
    if mask is not None:
        vectors = vectors * mask.view(mask.shape + (1,) * (vectors.ndim - mask.ndim))
    axes = tuple(range(1, vectors.ndim))
    # A confident model's gradients are so small that their squares would vanish.
    vectors = vectors / vectors.abs().amax(axes, keepdim=True).clamp(min=1e-37)
    return vectors / vectors.square().sum(axes, keepdim=True).sqrt().clamp(min=1)
