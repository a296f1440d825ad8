"""Waits and followed logs, against a server that gives set answers in turn."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from rayplex.cli.main import cli
from rayplex.client import Client, calls

CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
"""On its own, a log that is cut off before it has any text."""
LOG = CHUNKED + b"4\r\ndone\r\n0\r\n\r\n"


def record(**fields):
    return b"HTTP/1.1 200 OK\r\n\r\n" + json.dumps(fields).encode()


def from_a_proxy(status):
    return b"HTTP/1.1 %d Error\r\n\r\n<html>No upstream.</html>" % status


@contextlib.contextmanager
def answering(*answers):
    left = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.wfile.write(left.pop(0))

        do_GET = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    assert not left


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPLEX_HOME", str(tmp_path))
    monkeypatch.setenv("RAYPLEX_TOKEN", "token")


def test_a_quiet_log_is_followed_across_outages_that_add_up_to_more_than_the_limit(monkeypatch):
    monkeypatch.setattr(calls, "RECONNECT_FOR_S", 0.35)
    with answering(record(), *[CHUNKED] * 4, LOG) as address:
        assert list(Client(address).stream_job_logs("quiet")) == ["done"]


@pytest.mark.parametrize("status", [502, 503, 504])
def test_a_restart_behind_a_proxy_is_waited_out(status):
    down, ended = from_a_proxy(status), record(submission_id="one", status="SUCCEEDED", end_time=1)
    with answering(down, ended, down, ended, ended, down, LOG) as address:
        client = Client(address)
        assert client.submit_job("true").submission_id == "one"
        assert client.wait_for_job("one").status == "SUCCEEDED"
        assert list(client.stream_job_logs("one")) == ["done"]


def test_a_run_that_is_between_two_steps_is_waited_for_in_silence():
    def run(status, message=None, ended_ms=None):
        return record(task="t", number=1, version=1, status=status, message=message, ended_ms=ended_ms)

    steps = [run("PENDING"), run("PENDING"), run("PENDING", "It waits for a node."), run("RUNNING"), run("RUNNING")]
    with answering(*steps, LOG, run("SUCCEEDED", ended_ms=1)) as address:
        done = CliRunner().invoke(cli, ["task", "run", "t", "--wait", "--address", address])

    assert (done.exit_code, done.stderr) == (0, "It waits for a node.\n")
