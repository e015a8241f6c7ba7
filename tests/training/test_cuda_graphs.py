"""When passes are recorded, and what a run does if that fails. A plain call stands in for a graph.

The graphs themselves are tested in `test_gpu.py`.
"""

import json

import pytest
import torch

from helpers import outcome_of, trained, trainer_for
from semibench.augment.views import LABELLED
from semibench.common.errors import UserError
from semibench.study.workspace import Workspace
from semibench.training import cuda_graph_capture, run
from semibench.training.cuda_graphs import EAGER_PASSES, replaying
from semibench.training.fast_paths import FastPaths

GRAPHS = "execution.cuda_graphs=true"
NO_DROPOUT = "backbone.arguments={hidden_dropout_prob: 0, attention_probs_dropout_prob: 0}"


@pytest.fixture
def graphs(monkeypatch):
    """For each recording its pool, and the shape of the input at each of its replays."""
    made = []

    def capture(compute, arguments, pool):
        made.append((pool, shapes := []))
        return lambda *sources: shapes.append(sources[0].shape) or compute(*sources)

    monkeypatch.setattr(cuda_graph_capture, "capture", capture)
    monkeypatch.setattr(run, "can_replay", lambda trainer: True)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", object)
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (3, 4))
    return made


@pytest.fixture
def paths_of(workspace, tmp_path):
    """The fast paths that a run records. All else must be as in the plain run."""

    def compared(study, *overrides):
        other = Workspace(tmp_path / "other")
        (key,) = trained(study, workspace, *overrides, GRAPHS).runs
        trained(study, other, *overrides)
        (result, *found), (plain, *expected) = (outcome_of(w, key) for w in (workspace, other))
        assert (result.replace(fast_paths=()), found) == (plain, expected)
        assert "fast_paths" not in json.loads(other.run(key).result_file.read_bytes())
        return result.fast_paths

    return compared


@pytest.mark.parametrize(("algorithm", "passes"), [("fixmatch", 1), ("meanteacher", 3), ("vat", 4)])
def test_each_pass_of_a_step_has_its_own_recording(
    algorithm, passes, graphs, paths_of, write_study
):
    assert paths_of(write_study("image", algorithms=algorithm)) == ("cuda_graphs",)
    assert len({pool for pool, _ in graphs}) == passes
    # Of the eight steps, and once for the check.
    assert [len(shapes) for _, shapes in graphs] == passes * [8 - EAGER_PASSES + 1]


def test_each_width_of_text_has_its_own_recording(graphs, paths_of, write_study):
    study = write_study("text", algorithms="supervised")
    assert paths_of(study, NO_DROPOUT, "training.steps=40") == ("cuda_graphs",)
    assert len(graphs) > 1
    assert {len(set(shapes)) for _, shapes in graphs} == {1}


def broken(compute, sources):
    raise RuntimeError("no capture")


def with_other_output(compute, sources):
    return 1.1 * compute(*sources)


def with_other_gradient(compute, sources):
    output = compute(*sources)
    return output + 0.1 * (output - output.detach())


def with_other_statistics(compute, sources):
    for _ in range(20):
        output = compute(*sources)
    return output


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (broken, "no capture"),
        (with_other_output, "output"),
        (with_other_gradient, "gradient"),
        (with_other_statistics, "running statistics"),
    ],
)
@pytest.mark.usefixtures("graphs")
def test_a_faulty_graph_is_given_up(fault, reason, paths_of, write_study, monkeypatch, capsys):
    monkeypatch.setattr(
        cuda_graph_capture, "capture", lambda compute, *_: lambda *xs: fault(compute, xs)
    )
    assert paths_of(write_study("wrn" if fault is with_other_statistics else "image")) == ()
    (warning,) = (each for each in capsys.readouterr().err.splitlines() if "warning" in each)
    assert warning.startswith("warning: training goes on without CUDA graphs")
    assert warning.endswith(reason)


def test_a_pass_that_draws_on_the_host_is_not_recorded(graphs, paths_of, write_study, capsys):
    assert paths_of(write_study("timm", algorithms="supervised")) == ()
    assert "draws random numbers on the host" in capsys.readouterr().err
    assert not graphs


def test_nothing_is_recorded_on_a_card_that_is_half_full(
    graphs, paths_of, write_study, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2, 4))
    assert paths_of(write_study("image")) == ()
    assert not graphs


@pytest.mark.parametrize("how", ["create_graph", "retain_graph"])
@pytest.mark.parametrize("first_step", [0, EAGER_PASSES + 1])
def test_a_graph_is_never_differentiated_twice(how, first_step, graphs, write_study, workspace):
    trainer, paths = (
        trainer_for(write_study("image", algorithms="supervised"), workspace),
        FastPaths(),
    )
    first_layer = next(trainer.network.parameters())

    def penalised(step):
        loss = step[LABELLED].logits.square().mean()
        if step.index >= first_step:
            loss = loss + torch.autograd.grad(loss, first_layer, **{how: True})[0].norm()
        return loss

    def steps():
        with replaying(trainer, paths):
            for _ in range(8):
                trainer.step()

    trainer.algorithm.labelled_loss = penalised
    if first_step:
        with pytest.raises(UserError, match="cuda_graphs: false"):
            steps()
    else:
        steps()
        assert paths.has_failed("cuda_graphs")
        assert not graphs
