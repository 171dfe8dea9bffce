"""Says whether the user docs show a name. Only what they show is a promise."""

import re

from tests.live.rig import ROOT

FOR_DEVELOPERS = ("architecture.md", "development.md", "figures.md", "method.md")


def shown(offered):
    """Return the lines whose names all stand in the docs as code.

    A name with a bracket, as in `step(tau`, is a parameter, and must stand in a call.
    """
    pages = [ROOT / "README.md", ROOT / "deploy/README.md", *sorted(ROOT.glob("docs/*.md"))]
    text = "\n".join(page.read_text() for page in pages if page.name not in FOR_DEVELOPERS)
    parts = [block or span for block, span in re.findall(r"```(.*?)```|`([^`]+)`", text, re.S)]
    code = "\n".join([*parts, *(path.read_text() for path in ROOT.glob("docs/*.py"))])
    words = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}

    def shows(name):
        called, _, parameter = name.partition("(")
        call = rf"\b{called}\((?:[^()]|\([^()]*\))*?\b{parameter}\b"
        return re.search(call, code) if parameter else name in words

    return sorted(line for line, names in offered.items() if all(map(shows, names)))
