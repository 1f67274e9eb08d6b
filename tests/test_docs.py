"""The manual's Python blocks run, its guides show their true output, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest
from commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Their commands are run too, in a copy of this folder of examples/, or else beside a copy of examples/ itself.
GUIDES = {
    "README.md": "",
    "duplicates.md": "duplicates",
    "molecules.md": "molecules",
    "outbreaks.md": "outbreak",
    "topics.md": "",
}


def python_blocks(page):
    return [code for language, code in FENCED.findall(page.read_text(encoding="utf-8")) if language == "python"]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def assert_shown(printed, shown):
    """Three dots stand for lines, or for digits, that are left out."""
    pattern = re.escape(shown).replace(re.escape("...\n"), r"(.*\n)*").replace(re.escape("..."), r"\d*")
    assert re.fullmatch(pattern, printed), printed


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch, capsys):
    """In a guide, a block of text shows what the Python block before it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    if (folder := GUIDES.get(page.name)) is not None:
        shutil.copytree(ROOT / "examples" / folder, "." if folder else "examples", dirs_exist_ok=True)
    namespace, printed = {"__name__": "__main__"}, ""
    for number, (language, code) in enumerate(FENCED.findall(page.read_text(encoding="utf-8")), 1):
        if language == "python":
            exec(compile(code, f"{page.name}, block {number}", "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "text" and page.name in GUIDES:
            assert printed == code
        elif language == "console" and page.name in GUIDES:
            for command in code.split("$ spanlink ")[1:]:
                words, _, shown = command.partition("\n")
                assert_shown(run(*words.split()).stdout, shown)


def test_the_readme_links_to_every_page_and_example():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]*)", prose(ROOT / "README.md"))}
    assert {*PAGES[1:], *(ROOT / "examples").glob("*.py")} <= linked


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
