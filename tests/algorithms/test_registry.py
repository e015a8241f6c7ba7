"""Finding algorithms by name, and that each one is documented and has a test of its loss."""

import re

import pytest

from algorithms import test_losses, test_remedies
from helpers import SHALLOW
from oracle.cases import CASES
from semibench.algorithms.registry import Registry
from semibench.common.errors import UserError
from semibench.common.installation import ROOT
from semibench.workflow.planning import make_plan


def test_every_algorithm_is_checked_against_the_peer_or_its_formula():
    against_peer = {case.algorithm for case in CASES}
    by_formula = {name.removeprefix("test_") for name in [*vars(test_losses), *vars(test_remedies)]}
    by_formula |= {name.replace("_plus", "+") for name in by_formula}
    assert not Registry().parts.keys() - against_peer - by_formula - {"fullysupervised", *SHALLOW}


def test_the_docs_list_every_algorithm_with_its_components():
    page = (ROOT / "docs/algorithms.md").read_text(encoding="utf-8")
    rows = re.findall(
        r"^\| `([\w+]+)` \|[^|]*\| (.*?) ?\|$", page.split("\n## Shallow")[0], flags=re.M
    )
    assert dict(rows) == {
        name: ", ".join(kind.components) for name, kind in Registry().parts.items()
    }


@pytest.mark.parametrize("name", ["abc", "vat_abc", "flexmatch_adsh"])
def test_a_remedy_names_the_bases_that_it_fits(name, write_study):
    with pytest.raises(UserError, match=r"write BASE_\w+ with one of .*fixmatch"):
        make_plan(write_study(algorithms=name))
