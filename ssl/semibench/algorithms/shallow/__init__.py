"""The cheap baselines: linear heads fitted to frozen features, without the training loop."""

from semibench.algorithms.base import Algorithm


class Shallow(Algorithm):
    """Registers a name. The property of that name in `methods.ShallowMethods` does the fitting."""

    trains = False


class LinearProbe(Shallow):
    """Logistic regression on the frozen features of the labelled examples."""

    name = "linear_probe"
    uses_pool = False


class LabelSpreading(Shallow):
    """The probe's beliefs spread over nearest neighbours, then teach a head (Zhou et al., 2004)."""

    name = "label_spreading"
    components = ["graph", "pseudo-labels", "alignment"]


class SelfTraining(Shallow):
    """A head on frozen features is fitted again and again to its own pseudo-labels."""

    name = "self_training"
    components = ["pseudo-labels", "alignment"]


class Ensemble(Shallow):
    """The mean of the logits of label spreading, self-training and the probe."""

    name = "ensemble"
    components = ["graph", "pseudo-labels", "alignment"]
