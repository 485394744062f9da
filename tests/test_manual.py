"""The manual's examples run, its schemas load and its links lead somewhere.

Pages whose examples need a server or a trainer are run by the tests of those parts.
"""

import re
import shlex
from pathlib import Path

import pytest

import datacheck
from tests.core.helpers import command
from tests.manual import PAGES, blocks
from tests.support import ROOT

SELF_CONTAINED = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("running", "clean-copy", "reports", "profile", "baseline", "tokens", "mending")
    ),
]


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_examples(page, here):
    ran, names = 0, {}
    for language, text in blocks(page):
        if language == "python" and "pyspark" not in text:
            exec(text, names)
            ran += 1
        for line in text.splitlines() if language == "sh" else ():
            words = shlex.split(line.removeprefix("scripts/run "), comments=True)
            if words[:1] == ["datacheck"] and (words[1] in ("demo", "compare") or "datacheck-demo" in line):
                done = command(*words[1:])
                assert done.returncode == 0, line + done.stdout + done.stderr
                ran += 1
    assert ran


def test_the_walkthrough_goes_as_it_says(here):
    """Its task runs among the tests of Airflow."""
    steps, printed = blocks("docs/walkthrough.md"), ""
    for language, text in steps:
        if language == "yaml":
            Path("schema.yaml").write_text(text)
        elif language == "sh":
            done = command(*shlex.split(text, comments=True)[1:])
            assert done.returncode == ("exit status 1" in text), text + done.stderr
            printed = done.stdout
        elif language == "text":
            assert " ".join(text.split()) in " ".join(printed.split())
    assert printed.startswith("PASSED")


def test_the_readme_shows_real_output(here):
    [shown] = [text for language, text in blocks("README.md") if language == "text"]
    assert " ".join(shown.split()) in " ".join(command("demo").stdout.split())


@pytest.mark.parametrize("page", PAGES)
def test_schemas_load_and_links_resolve(page, here):
    for language, text in blocks(page):
        if language == "yaml":
            Path("schema.yaml").write_text(text)
            assert datacheck.Schema("schema.yaml").to_dict()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    assert all(f"]({page})" in (ROOT / "README.md").read_text() for page in PAGES[1:])
