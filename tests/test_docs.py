"""The examples in the docs run, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)")

# One process runs a whole page, so that later Python blocks see the names of earlier ones. It is a
# file with a main guard, as the worker processes of a local Dask cluster need.
RUNNER = """\
import subprocess

if __name__ == "__main__":
    for language, place, code in {examples!r}:
        print("Running", place, flush=True)
        if language == "sh":
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)
        else:
            exec(compile(code, place, "exec"))
"""


def examples_in(page):
    """(language, place, code). Shell blocks that follow each other share one shell."""
    text = page.read_text()
    blocks = (match for match in FENCED.finditer(text) if match[2] in ("sh", "python"))
    examples = []
    for language, group in groupby(blocks, key=lambda match: match[2]):
        matches = list(group)
        line = text.count("\n", 0, matches[0].start()) + 1
        code = "".join(re.sub(f"(?m)^{match[1]}", "", match[3]) for match in matches)
        examples.append((language, f"the examples from {page.name} line {line}", code))
    return examples


def run_page(page, folder):
    script, work = folder / "page.py", folder / "work"
    script.write_text(RUNNER.format(examples=examples_in(page)))
    shutil.copytree(ROOT / "streamnb" / "sample", work / "sample")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [sys.executable, script],
        cwd=work,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stdout[-3000:]


@pytest.mark.parametrize("example", ["sh\nfalse | cat\ntrue", "python\nassert False"])
def test_a_failing_example_fails_its_page(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{example}\n```\n")
    assert run_page(page, tmp_path).returncode != 0


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_in(target))


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_relative_links_resolve(page):
    links = LINK.findall(re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if "://" not in link and not resolves(page, link)] == []
