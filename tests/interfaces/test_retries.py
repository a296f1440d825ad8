"""A submission or a create that is sent again makes one job, one run or one cluster."""

import contextlib
import http.client
import socket
import socketserver
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from rayplex.client import Binding, Client, ClusterSpec, ConflictError, UnavailableError, WorkerGroup
from tests.support.deployment import eventually
from tests.support.rayless import Rayless

SPEC = ClusterSpec([WorkerGroup("a", 0, 1)])
CALLS = {
    "job": lambda client, **key: client.submit_job("sleep 0", hold=True, **key).submission_id,
    "run": lambda client, **key: client.run_task("once", **key).number,
    "cluster": lambda client, **key: client.of_cluster("once").create_cluster(SPEC, **key).uid,
}
COMMANDS = {
    "job": ["job", "submit", "--hold", "--no-wait", "--idempotency-key={}", "sleep", "0"],
    "run": ["task", "run", "once", "--idempotency-key={}"],
    "cluster": ["cluster", "create", "once", "--workers=0", "--idempotency-key={}"],
}


def made(client, kind):
    return {
        "job": [each.submission_id for each in client.list_jobs() if each.held],
        "run": [each.number for each in client.list_runs()],
        "cluster": [each.uid for each in client.list_clusters(type="standalone")],
    }[kind]


def publish(server):
    (server.folder / "main.py").touch()
    server.client.publish_task("once", server.folder / "main.py", target=Binding("default"))


def delete_cluster(client):
    client.of_cluster("once").delete_cluster()
    eventually(lambda: not made(client, "cluster"))


@pytest.fixture
def server(rayless):
    publish(rayless)
    yield rayless
    if made(rayless.client, "cluster"):
        delete_cluster(rayless.client)
    rayless.reset()


@pytest.fixture
def key():
    return str(uuid.uuid4())


@contextlib.contextmanager
def losing_answers(server, count):
    """The address of a relay that passes requests on, and hangs up in place of the first `count` answers."""
    url, losses = httpx.URL(server.server), iter(range(count))

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n"))
            length = int(head.lower().partition(b"content-length:")[2].split()[0])
            with socket.create_connection((url.host, url.port)) as onward:
                onward.sendall(head + b"connection: close\r\n\r\n" + self.rfile.read(length))
                answer = onward.makefile("rb").read()
            if next(losses, None) is None:
                self.wfile.write(answer)

    with socketserver.TCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_address[1]}"
        relay.shutdown()


@pytest.mark.parametrize("kind", CALLS)
def test_the_client_asks_again_for_a_lost_answer(server, kind):
    with losing_answers(server, 2) as address:
        result = CALLS[kind](Client(address, server.token))
    assert made(server.client, kind) == [result]


def test_a_client_that_gives_up_names_the_key_to_go_on_with(server):
    with losing_answers(server, 1000) as address, pytest.raises(UnavailableError, match="may have acted") as failure:
        CALLS["job"](Client(address, server.token, timeout=1))
    assert [CALLS["job"](server.client, **failure.value.details)] == made(server.client, "job")


@pytest.mark.parametrize("kind", CALLS)
def test_requests_with_one_key_at_once_make_one(server, key, kind):
    with ThreadPoolExecutor(8) as pool:
        results = set(pool.map(lambda _: CALLS[kind](server.client, idempotency_key=key), range(8)))
    assert list(results) == made(server.client, kind)


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_repeated_command_makes_one(server, key, kind):
    for _ in range(2):
        server.rayplex(*(each.format(key) for each in COMMANDS[kind]))
    assert len(made(server.client, kind)) == 1


def test_keys_outlive_the_server(server, key):
    first = [call(server.client, idempotency_key=key) for call in CALLS.values()]
    server.restart()
    assert [call(server.client, idempotency_key=key) for call in CALLS.values()] == first


def test_a_key_is_one_users_and_for_one_request(server, key):
    client = server.client
    for call in CALLS.values():
        call(client, idempotency_key=key)
    assert CALLS["run"](server.user("ann"), idempotency_key=key) == 2
    publish(server)
    for other in (
        lambda: client.submit_job("other", idempotency_key=key),
        lambda: client.run_task("once", version=2, idempotency_key=key),
        lambda: client.of_cluster("once").create_cluster(ClusterSpec([WorkerGroup("b", 0, 1)]), idempotency_key=key),
    ):
        with pytest.raises(ConflictError):
            other()
    delete_cluster(client)
    with pytest.raises(ConflictError, match="has been deleted"):
        CALLS["cluster"](client, idempotency_key=key)


def test_a_wait_outlasts_a_server_that_is_stopped_and_started(tmp_path):
    with Rayless(tmp_path) as server, ThreadPoolExecutor(1) as waiter:
        job_id = server.client.submit_job("sleep 0", hold=True).submission_id
        url = f"/api/v1/workspaces/default/clusters/default/jobs/{job_id}?wait=30"
        waited = waiter.submit(server.client.wait_for_job, job_id, 90)
        with contextlib.closing(http.client.HTTPConnection(server.server.removeprefix("http://"))) as plain:
            plain.request("GET", url, headers={"authorization": f"Bearer {server.token}"})
            process = psutil.Process(server.running.pid)
            port = int(server.server.rpartition(":")[2])
            eventually(
                lambda: sum(bool(each.raddr) and each.laddr.port == port for each in process.net_connections()) > 1
            )
            server.client.whoami()
            server.running.terminate()
            assert plain.getresponse().status == 503
        server.restart()
        server.client.change_job(job_id, held=False)

        assert waited.result().status == "SUCCEEDED"
        assert "Traceback" not in server.log.read_text()
