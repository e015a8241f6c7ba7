"""The docs' links, files and commands exist, and their studies can be planned."""

import re
import shlex
import shutil

import pytest
import typer

from semibench.cli import app
from semibench.common.installation import ROOT
from semibench.study import catalogue
from semibench.study.layers import read_yaml
from semibench.study.settings.augmentation import VIEW_SETTINGS
from semibench.study.settings.cluster import Cluster
from semibench.study.settings.split import SplitOptions
from semibench.study.settings.training import Execution, Training
from semibench.study.tuning import Tuning
from semibench.workflow.planning import make_plan

PAGES = {
    page: page.read_text("utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}


def blocks(language):
    return [
        each
        for text in PAGES.values()
        for each in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]


LINES = [line for block in blocks("sh") for line in block.replace("\\\n", "").splitlines()]
COMMANDS = [shlex.split(line, comments=True)[1:] for line in LINES if line.startswith("semibench ")]
STUDIES = [each for each in blocks("yaml") if "protocol:" in each and "plugins:" not in each]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", PAGES[page], re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_files_exist(page):
    folders = [ROOT, ROOT / "ssl/semibench"]
    named = re.findall(r"[` ]([\w.-]+/[\w./-]*\.(?:py|sh|yaml))\b", PAGES[page])
    assert not [name for name in named if not any((folder / name).exists() for folder in folders)]


def test_the_readme_links_to_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert not [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_commands_parse_and_their_studies_plan(words):
    name, *arguments = words
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    if given.get("study") in catalogue.entries("studies"):
        assert make_plan(given["study"], given["overrides"] or ()).cells


@pytest.mark.parametrize("study", STUDIES, ids=range(len(STUDIES)))
def test_studies_plan(study, samples, tmp_path):
    shutil.copytree(samples / "images", tmp_path / "photos")
    (tmp_path / "study.yaml").write_text(study)
    assert make_plan(str(tmp_path / "study.yaml")).cells


@pytest.mark.parametrize(
    ("settings", "page"),
    [
        (Training, "studies"),
        (Execution, "studies"),
        (Tuning, "studies"),
        (SplitOptions, "data"),
        (Cluster, "clusters"),
    ],
)
def test_every_setting_is_documented(settings, page):
    assert not [
        key for key in settings.model_fields if f"`{key}`" not in PAGES[ROOT / f"docs/{page}.md"]
    ]


@pytest.mark.parametrize("modality", VIEW_SETTINGS)
def test_every_augmentation_is_documented(modality):
    keys = VIEW_SETTINGS[modality].model_fields.keys() - {"modality"}
    assert not [key for key in keys if f"`{modality}.{key}`" not in PAGES[ROOT / "docs/data.md"]]


def test_the_citation_and_the_changelog_have_the_packages_version():
    (version,) = re.findall(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)
    assert read_yaml(ROOT / "CITATION.cff")["version"] == version
    assert f"## {version}" in PAGES[ROOT / "CHANGELOG.md"]
