"""`make mutants`: run mutmut on the permit and the watcher's loop, as plain Python.

It fails on any survivor that survivors.toml does not explain.
"""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[3]
SCRATCH = ROOT / "build" / "mutation"
SETTINGS = """
[tool.mutmut]
source_paths = ["torquewatch"]
only_mutate = ["torquewatch/monitor/permit/*", "torquewatch/watcher/loop.py"]
pytest_add_cli_args = ["--interpreted"]
pytest_add_cli_args_test_selection = [
    "tests/monitor/permit",
    "--ignore=tests/monitor/permit/test_any_order.py",
]
"""


def prepare():
    """mutmut leaves decorated functions alone, so the copy goes without the decorator."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    skipped = shutil.ignore_patterns("__pycache__")
    for folder in ("torquewatch", "tests"):
        shutil.copytree(ROOT / folder, SCRATCH / folder, ignore=skipped)
    for path in (SCRATCH / "torquewatch/monitor/permit").glob("*.py"):
        path.write_text(path.read_text().replace("@compiled\n", ""))
    (SCRATCH / "pyproject.toml").write_text(SETTINGS)


def mutmut(*words, **options):
    command = [Path(sys.executable).with_name("mutmut"), *words]
    return subprocess.run(command, cwd=SCRATCH, check=True, **options).stdout


def main():
    prepare()
    mutmut("run", stdout=subprocess.DEVNULL)
    results = re.findall(r"(\S+): (.+)", mutmut("results", "--all", "true", stdout=-1, text=True))
    explained = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
    survivors = [name for name, fate in results if fate not in ("killed", "timeout")]
    unexplained = 0
    for name in survivors:
        lines = mutmut("show", name, stdout=-1, text=True).splitlines()
        change = " ".join(" ".join(line.split()) for line in lines if re.match(r"[-+] ", line))
        if not any(text in change for reason in explained.values() for text in reason["changes"]):
            unexplained += 1
            print(f"{name}\n    {change}")
    print(f"{len(results)} mutants, {len(survivors)} survivors, {unexplained} of them unexplained")
    return not results or unexplained > 0


if __name__ == "__main__":
    sys.exit(main())
