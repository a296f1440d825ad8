"""Completion, in real shells."""

import os
import pty
import re
import subprocess

import pytest

from tests.support.deployment import BIN, clean_environment
from tests.support.programs import require

COMPLETED = {
    "rayplex vcl": "rayplex vcluster",
    "rayplex job submit --time-l": "rayplex job submit --time-limit",
    "rayplex usage --format cs": "rayplex usage --format csv",
    "rayplex vcluster apply tea": "rayplex vcluster apply teams.yaml",
    "rayplex job submit --working-dir pro": "rayplex job submit --working-dir project",
}
SAY = """PS1='ready>'; say() { printf '<''<%s>''>' "$*"; }"""


@pytest.fixture
def options(tmp_path):
    (tmp_path / "teams.yaml").touch()
    (tmp_path / "project").mkdir()
    environment = {**clean_environment(), "PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path), "TERM": "xterm"}
    return {"cwd": tmp_path, "env": environment}


@pytest.mark.parametrize(
    ("shell", "flag", "before"), [("bash", "--norc", ":"), ("zsh", "-f", "bindkey -e; autoload compinit; compinit -uD")]
)
def test_tab_completes_a_line(options, shell, flag, before):
    terminal, its_end = pty.openpty()

    def enter(keys):
        """What the line prints between `<<` and `>>`, once the shell is at its prompt again."""
        os.write(terminal, f"{keys}\n".encode())
        shown = ""
        while not (found := re.search(r"<<([^%]*?)>>.*ready>", shown, re.DOTALL)):
            shown += os.read(terminal, 4096).decode()
        return found[1].rstrip(" /")

    command = [require(shell), flag, "-i"]
    with subprocess.Popen(
        command, stdin=its_end, stdout=its_end, stderr=its_end, start_new_session=True, **options
    ) as it:
        try:
            enter(f'{SAY}; {before}; eval "$(rayplex completion {shell})"; say')
            assert {typed: enter(f"{typed}\t\x01say ") for typed in COMPLETED} == COMPLETED
        finally:
            it.kill()
            os.close(terminal)
            os.close(its_end)


def test_fish_offers_the_same(options):
    script = "rayplex completion fish | source; for typed in $argv; complete --do-complete $typed; end"
    offered = subprocess.check_output([require("fish"), "--no-config", "-c", script, *COMPLETED], text=True, **options)
    assert [line.split()[0].rstrip("/") for line in offered.splitlines()] == [
        each.split()[-1] for each in COMPLETED.values()
    ]
