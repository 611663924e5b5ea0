"""Every relative link of the manual leads to a file and a heading, and the README lists every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings}


def links(page):
    """Each relative link, as the file that it leads to and its anchor."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return {((page.parent / path).resolve() if path else page, anchor) for path, anchor in found}


def broken_links(page):
    return sorted(
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    )


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in links(README)}
    assert [page.name for page in PAGES if page.resolve() not in linked] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `first` one\n```sh\n# comment\n```\n"
        "[a](#the-first-one) [b](a.md#comment) [c](gone.md) [d](https://example.org/gone)\n"
    )
    assert broken_links(page) == ["a.md#comment", "gone.md#"]
