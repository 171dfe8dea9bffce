"""What the manual says of the code is true."""

import re
from pathlib import Path

from torquewatch.monitor.permit.causes import BY_NAME

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "deploy/README.md"]
PAGES += ROOT.glob("docs/*.md")
LINK = re.compile(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)')
SOURCES = ("api", "config", "deploy", "docs", "hardware", "monitor", "tests", "torquewatch")
TEXT_SUFFIXES = (".py", ".js", ".html", ".toml", ".yml", ".json", ".service", ".cpp")
NAMED_PAGE = re.compile(r"\b((?:docs|deploy)/\w+\.md)#?([\w-]*)")


def test_the_reference_lists_every_cause():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in BY_NAME if f"`{name}`" not in reference] == []


def test_each_link_leads_to_a_file_and_a_heading():
    assert [
        (page.name, path, heading)
        for page in PAGES
        for path, heading in LINK.findall(page.read_text())
        if not _exists(page.parent / path if path else page, heading)
    ] == []


def test_each_page_that_code_or_settings_name_exists():
    named = {
        (file.name, path, heading)
        for folder in SOURCES
        for file in (ROOT / folder).rglob("*")
        if file.suffix in TEXT_SUFFIXES
        for path, heading in NAMED_PAGE.findall(file.read_text())
    }
    assert named
    assert [one for one in named if not _exists(ROOT / one[1], one[2])] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path, _ in LINK.findall((ROOT / "README.md").read_text())}
    assert [page.name for page in ROOT.glob("docs/*.md") if page not in linked] == []


def _exists(target, heading):
    if not (heading and target.exists()):
        return target.exists()
    titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
    return heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
