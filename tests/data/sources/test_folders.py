"""Symbolic links in a folder of examples."""

import pytest

from semibench.common.errors import UserError
from semibench.common.files import write_text
from semibench.data.sources.folders import read_folder


def examples_with(tmp_path, links):
    for name in ("data/cat/a.txt", "data/dog/b.txt", "elsewhere/c.txt"):
        write_text(tmp_path / name, "words")
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    return [(each.name, each.label) for each in read_folder(tmp_path / "data", "text")]


@pytest.mark.parametrize("target", ["data", "data/cat"])
def test_a_link_to_a_folder_that_holds_it_adds_nothing(tmp_path, target):
    found = examples_with(tmp_path, {"data/cat/again": target})
    assert found == [("cat/a.txt", "cat"), ("dog/b.txt", "dog")]


def test_a_link_to_another_place_is_followed(tmp_path):
    found = examples_with(tmp_path, {"data/owl": "elsewhere", "elsewhere/self": "elsewhere"})
    assert found[2:] == [("owl/c.txt", "owl")]


@pytest.mark.parametrize(
    "links",
    [
        {"data/cat/x": "data/dog", "data/dog/y": "data/cat"},
        {"data/cat/above": "."},
        {"data/owl": "elsewhere", "elsewhere/back": "data"},
    ],
)
def test_any_other_loop_is_named(tmp_path, links):
    with pytest.raises(UserError, match="closes a loop of symbolic links"):
        examples_with(tmp_path, links)
