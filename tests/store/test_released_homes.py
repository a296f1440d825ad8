"""Homes that each release has filled: upgraded in place, and moved between databases by backups."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rayplex.client import Client
from rayplex.home import Home
from rayplex.store.offline import OfflineDatabase
from rayplex.store.secrets import SecretStore
from tests.store.released.record import answers
from tests.support.deployment import Deployment, eventually
from tests.support.replica import Replica

RELEASED = sorted(Path(__file__).with_name("released").glob("[0-9]*"))
assert RELEASED


@pytest.fixture(params=RELEASED, ids=lambda each: each.name)
def old(request, tmp_path):
    (tmp_path / "old").mkdir()
    home = Deployment(tmp_path / "old")
    shutil.copytree(request.param / "home", home.home)
    with closing(sqlite3.connect(home.home / "rayplex.db")) as database:
        database.executescript((request.param / "rayplex.sql").read_text())
    home.said = json.loads((request.param / "answers.json").read_text())
    return home


@pytest.fixture
def serve():
    started = []

    def start(home, url=""):
        server = Replica(home, url, RAYPLEX_ADMIN_TOKEN="", RAYPLEX_SECRET_KEY="")
        started.append(server)
        server.token = (home.home / "token").read_text()
        server.client = Client(server.active().address, server.token)
        return server

    yield start
    for each in started:
        each.kill()


def as_far_as(old, new):
    """`new` without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def assert_whole(server, home, said, url=None):
    now = answers(lambda path: server.get(path, headers={"authorization": f"Bearer {server.token}"}))
    for path, answer in said.items():
        assert as_far_as(answer, now[path]) == answer, path
    with OfflineDatabase(Home(home.home), url).reading() as connection:
        assert SecretStore((home.home / "secret-key").read_text()).value(connection, "default", "KEY") == "süß"


def test_it_opens_whole_and_keeps_its_history_until_an_admin_says_otherwise(old, serve):
    server = serve(old)
    assert_whole(server, old, old.said)
    with closing(sqlite3.connect(old.home / "rayplex.db")) as database, database:
        database.execute("UPDATE job SET ended_ms = 1 WHERE submission_id = 'bad'")
    assert [each.kind for each in server.client.get_retention() if each.days] == ["packages"]
    assert "all history is kept for ever" in old.rayplex("doctor", check=False).stdout

    assert "removes 1 of the jobs for good" in old.rayplex("retention", "set", "--jobs", 9999, check=False).stderr
    old.rayplex("retention", "set", "--jobs", 9999, "--yes")
    eventually(lambda: "bad" not in [each.submission_id for each in server.client.list_jobs()])
    assert server.client.get_job_logs("good").endswith("key: süß\n")


def test_backups_move_it_to_postgresql_and_back(old, serve, url, tmp_path):
    before = (old.home / "rayplex.db").read_bytes()
    old.rayplex("backup", tmp_path / "first.tar.gz")
    assert (old.home / "rayplex.db").read_bytes()[100:] == before[100:]

    moved = Deployment(tmp_path, RAYPLEX_HOME=str(tmp_path / "home"), RAYPLEX_DATABASE_URL=url)
    moved.rayplex("restore", "first.tar.gz")
    server = serve(moved, url)
    assert_whole(server, moved, old.said, url)
    moved.rayplex("backup", "second.tar.gz")
    # Its line in the audit log needs a number that none of the copied ones has.
    server.client.create_user("new", {})
    again = moved.rayplex("restore", "first.tar.gz", check=False, RAYPLEX_HOME=str(tmp_path / "other"))
    assert "is already in use, and restoring overwrites nothing" in again.stderr

    (tmp_path / "back").mkdir()
    back = Deployment(tmp_path / "back")
    back.rayplex("restore", tmp_path / "second.tar.gz")
    assert_whole(serve(back), back, old.said)
