"""Users' text stays text in a command, a terminal, a spreadsheet and a header."""

import csv
import io
import json
import subprocess

import pytest

from rayplex.cli.output import echo_csv
from rayplex.client import Binding, Client, InvalidError

ARGUMENTS = ["a b", "$(touch made)", "`touch made`", "; touch made", "'\"", "*", "line\nbreak", "\x1b[2J", "é"]


def test_each_argument_of_a_submission_reaches_the_program_as_it_was_typed(rayless, tmp_path):
    rayless.rayplex("job", "submit", "--hold", "--no-wait", "--", "printf", "%s\\0", *ARGUMENTS)
    (job,) = json.loads(rayless.rayplex("job", "list", "--format=json", "--limit=1").stdout)
    table = rayless.rayplex("job", "list", "--limit=1").stdout
    rayless.client.delete_job(job["submission_id"])
    printed = subprocess.check_output(job["entrypoint"], shell=True, cwd=tmp_path, text=True)
    assert (printed.split("\0")[:-1], list(tmp_path.iterdir())) == (ARGUMENTS, [])
    assert ("\x1b" in table, table.count("\n")) == (False, 2)


@pytest.mark.parametrize("name", ["$(touch made) 'x'.sh", "-c.sh"])
def test_a_files_name_does_not_become_a_command(rayless, tmp_path, name):
    (tmp_path / name).write_text("echo ran")
    task, _ = rayless.client.publish_task("named", tmp_path / name, target=Binding("default"))
    rayless.client.delete_task("named")
    assert subprocess.check_output(task.entrypoint, shell=True, cwd=tmp_path) == b"ran\n"
    assert [each.name for each in tmp_path.iterdir()] == [name]


def test_no_cell_of_a_csv_file_is_a_formula(capsys):
    cells = {**{each: f"'{each}" for each in ("=1+1", "+1", "-1", "@a", " =1")}, 'a,"b"': 'a,"b"', "a\r=1": r"a\r=1"}
    echo_csv([{"text": each, "number": -1} for each in cells], ["text", "number"])
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))
    assert rows[1:] == [[each, "-1"] for each in cells.values()]


def test_a_line_break_starts_no_header(rayless):
    with pytest.raises(InvalidError, match="malformed"):
        rayless.client.submit_job("true", idempotency_key="a\r\nx-other: b")
    with pytest.raises(InvalidError, match="malformed") as refusal:
        Client(rayless.server, f"{rayless.token}\r\nx-other: b").whoami()
    assert rayless.token not in str(refusal.value)


def test_a_dashboard_link_sets_no_cookie_for_another_path(rayless):
    link = rayless.client.get_dashboard_link().replace("/c/default/", "/c/default;Domain=test/")
    answer = rayless.session(None).get(link)
    assert (answer.status_code, answer.headers.get("set-cookie")) == (401, None)
