"""The manual's commands run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from eva_pipeline import open_export
from tests.support.commands import done
from tests.support.datasets import sources
from tests.support.pages import ROOT, commands_in
from tests.support.v3 import make_v3

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page):
    """What its commands print. `review` serves until Ctrl-C, and has tests of its own."""
    ours = [words[1:] for words in commands_in(page) if words[:1] == ["eva-pipeline"]]
    return "".join(done(*words) for words in ours if words[0] not in ("review", "demo"))


def test_the_walkthrough_ends_with_the_right_episodes_on_the_cluster(tmp_path, server, monkeypatch):
    make_v3(tmp_path / "cups", [0, 1, 2, 3])
    monkeypatch.setenv("EVA_CONFIG", str(server.config()))
    printed = follow("docs/walkthrough.md")
    latest = Path(re.search(r"/\S+/cups_lerobot_v3.latest", printed)[0])
    assert "since rejected" in printed
    assert (sources(latest), sources(latest / "val"), len(open_export(latest).episodes)) == ([2], [3], 1)
    assert sources(latest.with_suffix("")) == [0, 2]


def test_the_quick_start_exports_the_readers_own_dataset(tmp_path):
    make_v3(tmp_path / "path/to/cups", [0, 1])
    follow("README.md")
    assert sources(tmp_path / "path/to/cups_export/lerobot_v3/accepted") == [0, 1]


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL), re.MULTILINE
    )
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_its_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
