"""What the manual says of the code is true."""

import re
from pathlib import Path

from torquewatch.monitor.permit.causes import BY_NAME

ROOT = Path(__file__).parents[1]


def test_the_reference_lists_every_cause():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in BY_NAME if f"`{name}`" not in reference] == []


def test_each_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*.md")]:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in anchors, (page.name, path, heading)
