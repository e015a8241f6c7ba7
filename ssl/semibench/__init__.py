"""Does unlabelled data help a classifier, with which algorithm, by how much and how surely?"""

# The estimator imports torch, which the command line must not wait for.
__lazy_modules__ = ["semibench.estimator"]

import os

from semibench.estimator import SemiSupervisedClassifier

__all__ = ["SemiSupervisedClassifier"]

# These libraries read their switches when they are imported, and child processes inherit them.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
