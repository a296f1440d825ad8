"""Credentials that change while the server runs, against a real API server."""

import asyncio
import json
from urllib.parse import urlsplit

import pytest
from kubernetes_asyncio.config import incluster_config

from rayplex.backends.kuberay import connection, credentials
from rayplex.backends.kuberay.api import PODS, Api
from rayplex.backends.kuberay.connection import Connection
from rayplex.core.errors import UnavailableError
from tests.support.kubernetes_front import write_kubeconfig

pytestmark = pytest.mark.usefixtures("no_operator")

VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
def token(kubernetes):
    return json.loads(kubernetes.kubeconfig.read_text())["users"][0]["user"]["token"]


@pytest.fixture
def cluster(kubernetes):
    return json.loads(kubernetes.kubeconfig.read_text())["clusters"][0]["cluster"]


def run(kubeconfig, test):
    """`test` is given a function that makes one request."""

    async def connected():
        api = Api("default", Connection(kubeconfig, None))
        try:
            await test(lambda: api.has(PODS, "none"))
        finally:
            await api.connection.close()

    asyncio.run(connected())


def plugin(folder, script):
    return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", f"cd {folder}; {script}"]}}


def issue(folder, token, until):
    status = {"token": token, "expirationTimestamp": f"{until}-01-01T00:00:00Z"}
    (folder / "answer").write_text(json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))


def test_a_plugin_runs_once_for_all_requests_when_its_token_has_ended_or_is_refused(tmp_path, token, cluster):
    async def test(ask):
        issue(tmp_path, "revoked", 2999)
        with pytest.raises(UnavailableError, match="does not accept"):
            await ask()
        (runs := tmp_path / "runs").unlink()
        issue(tmp_path, token, 2000)
        await asyncio.gather(*(ask() for _ in range(5)))
        issue(tmp_path, token, 2999)
        await asyncio.gather(*(ask() for _ in range(5)))
        await ask()
        assert runs.read_text().split() == ["ran"] * 2

    run(write_kubeconfig(tmp_path / "config", plugin(tmp_path, "echo ran >>runs; cat answer"), **cluster), test)


def test_a_plugin_that_waits_for_a_login_is_named(tmp_path, token, cluster, monkeypatch):
    async def test(ask):
        issue(tmp_path, token, 2999)
        try:
            with monkeypatch.context() as patched:
                patched.setattr(connection, "PLUGIN_S", 0.1)
                with pytest.raises(UnavailableError, match="asks no questions"):
                    await ask()
        finally:
            (tmp_path / "login").touch()
        await ask()

    user = plugin(tmp_path, "until [ -e login ]; do sleep 0.05; done; cat answer")
    run(write_kubeconfig(tmp_path / "config", user, **cluster), test)


def test_a_renewed_certificate_and_a_token_file_with_a_line_break_are_taken_up(tmp_path, token, cluster):
    (tmp_path / "token").write_text(f"{token}\n")
    path, user = tmp_path / "config", {"tokenFile": "token"}

    async def test(ask):
        with pytest.raises(UnavailableError, match="certificate verify failed"):
            await ask()
        write_kubeconfig(path, user, **cluster)
        await ask()

    run(write_kubeconfig(path, user, server=cluster["server"]), test)


def test_in_a_pod_the_token_is_read_again_and_no_proxy_is_used(tmp_path, token, cluster, monkeypatch):
    address, file = urlsplit(cluster["server"]), tmp_path / "token"
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", address.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(address.port))
    # The API server refuses to be a proxy.
    monkeypatch.setenv("https_proxy", f"http://{address.netloc}")
    monkeypatch.setenv("no_proxy", "10.0.0.0/8")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", cluster["certificate-authority"])
    monkeypatch.setattr(credentials, "POD_TOKEN_S", 0)

    async def test(ask):
        file.write_text(token)
        await ask()
        file.write_text("another")
        with pytest.raises(UnavailableError, match="does not accept"):
            await ask()

    run(None, test)
