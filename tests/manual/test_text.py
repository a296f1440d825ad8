"""What can be checked by reading the manual."""

import re
from urllib.parse import unquote

import click
import pytest

from tests.manual.commands import check_mention, check_script
from tests.manual.pages import PAGES, ROOT, Page
from tests.manual.plan import NOT_RUN
from tests.support import cli_reference

WRITTEN = {name: page for name, page in PAGES.items() if page.path != cli_reference.PAGE}
"""All but the one that is made from the commands."""


def faults(check, texts):
    found = {}
    for text in texts:
        try:
            check(text)
        except click.UsageError as error:
            found[text] = error.format_message()
    return found


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_and_anchors_resolve(page):
    def resolves(link):
        file, _, anchor = unquote(link).partition("#")
        target = page.path.parent / file if file else page.path
        return target.exists() and (not anchor or anchor in Page(target).anchors)

    assert [link for link in sorted(set(page.links)) if not resolves(link)] == []


def test_the_readme_links_to_every_page():
    assert {f"docs/{each.name}" for each in ROOT.glob("docs/*.md")} - set(PAGES["README.md"].links) == set()


@pytest.mark.parametrize("page", WRITTEN.values(), ids=WRITTEN)
def test_commands_and_flags_exist(page):
    assert faults(check_script, [block.code for block in page.blocks if block.language == "sh"]) == {}
    assert faults(check_mention, page.spans) == {}


def test_variables_exist():
    variable = re.compile(r"RAYPLEX_[A-Z_]+")
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("tests/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    read = {name for path in sources for name in variable.findall(path.read_text())}
    assert {name for page in PAGES.values() for name in variable.findall(page.path.read_text())} - read == set()


def test_each_exception_is_for_one_block():
    for name, reasons in NOT_RUN.items():
        for text in reasons:
            assert sum(text in block.code for block in PAGES[name].blocks) == 1, f"{text!r} in {name}"


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (check_script, "rayplex job lost"),
        (check_script, "rayplex job status"),
        (check_script, "rayplex job list --status lost"),
        (check_script, "true && HOME=/ rayplex down now  # a comment"),
        (check_script, 'eval "$(rayplex env --shell sh)"'),
        (check_script, "rayplex vcluster get a##b \\\n --wide"),
        (check_mention, "rayplex task logs NAME [--follow | --wide]"),
        (check_mention, "kubectl exec POD -- rayplex backup --all -"),
        (check_mention, "ray vcluster create --name ID"),
        (check_mention, "cluster restart"),
        (check_mention, "update --priority"),
        (check_mention, "--wide"),
    ],
)
def test_a_mistake_is_noticed(check, text):
    assert faults(check, [text])
