"""The manual's code, run as a reader would: the blocks of a page in order, in one shell, after `rayplex up`."""

import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import httpx
import pytest

from rayplex.home import Home
from tests.manual.pages import PAGES, ROOT
from tests.manual.plan import blocks_to_run, script_of
from tests.support.deployment import BIN, Deployment, eventually
from tests.support.postgres import FOLDERS, PostgresServer
from tests.support.programs import require

BASH = ["bash", "-euxo", "pipefail", "-c"]
OWN_TESTS = ("README.md", "backups.md", "database.md")


def checkout(folder):
    """A reader's folder and shell, where a browser is a program that does nothing."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    return Deployment(folder, HOME=str(folder), PATH=f"{BIN}:{os.environ['PATH']}", BROWSER="true")


def follow(reader, script):
    """The reader agrees when asked."""
    options = {"env": reader.environment, "cwd": reader.folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([*BASH, script], input="y\n", text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """One home for all pages. It is not the shared one, since they change its prices, retention and size for good."""
    home = checkout(tmp_path_factory.mktemp("manual"))
    try:
        home.up()
        yield home
    finally:
        home.rayplex("down")


@pytest.fixture
def running(reader):
    """Leaves the next page a cluster like a new one."""
    if not Home(reader.home).server_is_running():
        reader.up()
    client = reader.client
    groups = client.get_cluster().spec.worker_groups
    yield reader
    if Home(reader.home).server_is_running():
        if client.get_cluster().spec.worker_groups != groups:
            client.start_cluster(groups)
        for user in client.list_users():
            if user.name != "admin":
                client.delete_user(user.name)
        reader.reset()


@pytest.fixture(scope="module")
def on_postgresql():
    """Puts a new database in the place of a script's example."""
    with closing(PostgresServer(require("pg_ctl", *FOLDERS), fsync="off")) as server:
        yield lambda script: re.sub(r"postgresql://[^\s']+", server.new_database(), script)


@pytest.mark.ray
@pytest.mark.parametrize(
    "name", [name for name, page in PAGES.items() if name not in OWN_TESTS and blocks_to_run(page)]
)
def test_a_page(running, name):
    follow(running, script_of(PAGES[name]))


@pytest.mark.ray
def test_the_readme(running):
    shown = follow(running, script_of(PAGES["README.md"]))
    assert shown.count("Used nodes:") == 3
    assert json.loads(running.rayplex("status", "--format", "json", check=False).stdout)["health"] == "down"


@pytest.mark.ray
def test_backups(on_postgresql, reader):
    moved = Deployment(reader.folder, RAYPLEX_HOME=str(reader.folder / "new-home"))
    try:
        follow(reader, on_postgresql(script_of(PAGES["backups.md"])))
        assert json.loads(moved.rayplex("cluster", "get", "default", "--format", "json").stdout)[0]["uid"] == reader.uid
    finally:
        moved.rayplex("down")


def test_the_server_on_postgresql(on_postgresql, tmp_path):
    """The page ends with a server in the foreground, which here gets a free port of loopback."""
    reader = checkout(tmp_path)
    script = re.sub(r"(?m)^rayplex server .*", r"exec \g<0> --host 127.0.0.1 --port 0", script_of(PAGES["database.md"]))
    options = {"env": reader.environment, "cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*BASH, on_postgresql(script)], **options) as server:
        try:
            address = server.stdout.readline().split()[-1]
            eventually(lambda: httpx.get(f"{address}/readyz", trust_env=False, timeout=30).is_success)
            assert not (reader.home / "rayplex.db").exists()
        finally:
            server.terminate()
