"""Whoever loses their token, their role or their place in a team also loses what they have open."""

import contextlib
import socket
import sqlite3

import httpx
import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from rayplex.client import Binding, ForbiddenError, UnauthorizedError
from tests.support.deployment import eventually
from tests.support.rayless import Rayless

JOB = "/api/v1/workspaces/default/clusters/default/jobs/followed"
LOSSES = {
    "token": lambda admin: admin.revoke_token(next(each.id for each in admin.list_tokens() if each.user_name == "ann")),
    "user": lambda admin: admin.delete_user("ann"),
    "role": lambda admin: admin.set_role("ann", None),
}


@pytest.fixture
def ann(rayless):
    client = rayless.user("ann")
    client.submit_job("sleep 0", submission_id="followed", hold=True)
    yield client
    rayless.client.delete_job("followed")
    del rayless.tokens["ann"]
    if "ann" in [each.name for each in rayless.client.list_users()]:
        rayless.client.delete_user("ann")


@pytest.mark.parametrize("lost", LOSSES)
def test_open_streams_end_with_the_access(rayless, ann, lost):
    own, browser = rayless.session(rayless.tokens["ann"]), rayless.session(None)
    browser.get(ann.get_dashboard_link())
    dashboard_log = f"{rayless.dashboards}/w/default/c/default/api/v0/logs/stream"
    tail = f"{rayless.endpoint}/api/jobs/followed/logs/tail".replace("http", "ws", 1)

    def opened(url, token):
        return connect(url, additional_headers={"authorization": f"Bearer {token}"}, proxy=None)

    with (
        own.stream("GET", f"{JOB}/log?follow=true") as log,
        browser.stream("GET", dashboard_log) as proxied,
        opened(tail, rayless.tokens["ann"]) as tailed,
        opened(dashboard_log.replace("http", "ws", 1), rayless.tokens["ann"]) as proxied_tail,
        opened(tail, rayless.token) as bystander,
    ):
        assert log.status_code == proxied.status_code == 200
        LOSSES[lost](rayless.client)
        for stream in (log, proxied):
            with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
                stream.read()
        assert proxied_tail.recv(30) == "first line\n"
        for each in (tailed, proxied_tail):
            with pytest.raises(ConnectionClosedError, match="1008"):
                each.recv(30)
        rayless.client.stop_job("followed")
        assert (list(bystander), bystander.close_code) == ([], 1000)
    with pytest.raises(ForbiddenError if lost == "role" else UnauthorizedError):
        ann.get_job_logs("followed")


def test_a_long_poll_is_not_answered_after_its_token_has_gone(rayless, ann):
    url = httpx.URL(rayless.server)
    with socket.create_connection((url.host, url.port), timeout=30) as poll:
        poll.sendall(f"GET {JOB}?wait=30 HTTP/1.1\r\nauthorization: Bearer {rayless.tokens['ann']}\r\n\r\n".encode())
        ann.get_job("followed")
        LOSSES["token"](rayless.client)
        rayless.client.stop_job("followed")
        assert poll.recv(100).startswith(b"HTTP/1.1 401")


def test_a_stream_outlives_changes_that_leave_its_user_a_role(rayless, ann):
    with rayless.session(rayless.tokens["ann"]).stream("GET", f"{JOB}/log?follow=true") as log:
        rayless.client.set_role("ann", "viewer")
        rayless.client.stop_job("followed")
        assert log.read() == b""


@pytest.fixture
def own_rayless(tmp_path_factory):
    """Having had a limited virtual cluster closes a cluster's dashboard to members for good."""
    with Rayless(tmp_path_factory.mktemp("limited")) as server:
        yield server


def test_streams_end_when_their_user_is_taken_out_of_the_virtual_cluster(own_rayless, tmp_path):
    rayless = own_rayless
    admin = rayless.client
    for name in ("bob", "cyd"):
        rayless.user(name)
    rayless.create("team", {"a": 1})
    admin.configure_virtual_cluster("team", {"users": ["bob", "cyd"], "max_running_jobs": 0})
    admin.submit_job("sleep 0", submission_id="theirs", virtual_cluster_id="team")
    (tmp_path / "main.py").touch()
    admin.publish_task("theirs", tmp_path, target=Binding("default", "team"))
    admin.run_task("theirs")
    job_log = JOB.replace("followed", "theirs/log?follow=true")
    bob, cyd = (rayless.session(rayless.tokens[name]) for name in ("bob", "cyd"))
    tail = f"{rayless.endpoint}/api/jobs/theirs/logs/tail".replace("http", "ws", 1)

    with (
        bob.stream("GET", job_log) as of_the_job,
        bob.stream("GET", "/api/v1/workspaces/default/tasks/theirs/runs/1/log?follow=true") as of_the_run,
        bob.stream("GET", f"{rayless.dashboards}/w/default/c/default/api/v0/logs/stream") as proxied,
        connect(tail, additional_headers={"authorization": bob.headers["authorization"]}, proxy=None) as tailed,
        cyd.stream("GET", job_log) as bystander,
    ):
        admin.configure_virtual_cluster("team", {"users": ["cyd"]})
        for stream in (of_the_job, of_the_run, proxied):
            assert stream.status_code == 200
            with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
                stream.read()
        with pytest.raises(ConnectionClosedError, match="1008"):
            tailed.recv(30)
        admin.stop_job("theirs")
        assert (bystander.status_code, bystander.read()) == (200, b"")


def test_a_download_under_way_ends_when_its_user_is_taken_out_of_the_virtual_cluster(own_rayless, tmp_path):
    rayless = own_rayless
    admin, bob = rayless.client, rayless.user("bob")
    rayless.create("team", {"a": 1}, policy={"users": ["bob"]})
    (tmp_path / "main.py").touch()
    admin.publish_task("long", tmp_path, entrypoint="sleep 600", target=Binding("default", "team"))
    admin.run_task("long")
    eventually(lambda: admin.get_run("long").status == "RUNNING")
    job_id = admin.get_run("long").submission_id
    with contextlib.closing(sqlite3.connect(rayless.home / "rayplex.db")) as database:
        (uid,) = database.execute("SELECT uid FROM job").fetchone()
    with (rayless.home / "logs" / f"{uid}.log").open("ab") as log:
        # More than the sockets between the two can hold.
        log.truncate(64 * 2**20)
    session = rayless.session(rayless.tokens["bob"])
    session.get(bob.get_console_link())

    with (
        session.stream("GET", f"{rayless.endpoint}/api/jobs/{job_id}/logs") as from_ray,
        session.stream("GET", f"/console/w/default/clusters/default/jobs/{job_id}/log") as of_the_job,
        session.stream("GET", "/console/w/default/tasks/long/runs/1/log") as of_the_run,
    ):
        admin.configure_virtual_cluster("team", {"users": ["admin"]})
        for stream in (from_ray, of_the_job, of_the_run):
            assert stream.status_code == 200
            with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
                for _ in stream.iter_raw():
                    pass
