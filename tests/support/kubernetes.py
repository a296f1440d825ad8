"""A real Kubernetes API server with KubeRay's CRDs: one of the tests' own, or that of RAYPLEX_TEST_KUBECONFIG.

The tests' own has no operator and runs no pods. With a kubeconfig, the operator must watch every namespace, and
RAYPLEX_TEST_HOST is an address of this machine that pods can reach. RAYPLEX_TEST_IMAGE replaces the stock Ray image.
"""

import contextlib
import json
import os
import secrets
import subprocess
from pathlib import Path

import httpx
import yaml

from tests.support.deployment import eventually
from tests.support.postgres import free_port
from tests.support.programs import missing, require

TOOLS = Path(__file__).parents[2] / ".peers" / "kubernetes"
GIVEN = os.environ.get("RAYPLEX_TEST_KUBECONFIG")
_PATHS = {
    **dict.fromkeys(("rayclusters", "rayjobs", "rayservices"), "/apis/ray.io/v1"),
    **dict.fromkeys(("roles", "rolebindings"), "/apis/rbac.authorization.k8s.io/v1"),
}


def tool(name):
    return require(name, TOOLS / "bin")


class Kubernetes:
    def __init__(self, folder):
        self.folder = folder
        self.has_operator = GIVEN is not None
        self.kubeconfig = Path(GIVEN).absolute() if GIVEN else folder / "kubeconfig"

    def __enter__(self):
        with contextlib.ExitStack() as self._open:
            if not GIVEN:
                self._start_own()
            proxy = self._spawn("kubectl", "--kubeconfig", self.kubeconfig, "proxy", "--port=0", stdout=subprocess.PIPE)
            address = f"http://{proxy.stdout.readline().split()[-1]}"
            self.http = self._open.enter_context(httpx.Client(base_url=address, timeout=60, trust_env=False))
            if not GIVEN:
                eventually(lambda: self.http.get("/readyz").is_success)
                self._install_crds()
            self._open = self._open.pop_all()
        return self

    def __exit__(self, *_):
        self._open.close()

    def kubectl(self, *arguments, stdin=None):
        options = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache"]
        done = subprocess.run([tool("kubectl"), *options, *arguments], input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def namespace(self):
        name = f"rayplex-test-{secrets.token_hex(3)}"
        self.http.post("/api/v1/namespaces", json={"metadata": {"name": name}}).raise_for_status()
        try:
            yield Objects(self.http, name)
        finally:
            self.http.delete(f"/api/v1/namespaces/{name}")

    def kubeconfig_of(self, namespace, service_account):
        config = yaml.safe_load(self.kubectl("config", "view", "--minify", "--flatten"))
        token = self.kubectl("create", "token", service_account, "--namespace", namespace).strip()
        config["users"][0]["user"] = {"token": token}
        (path := self.folder / f"{namespace}-{service_account}").write_text(json.dumps(config))
        return path

    def restart_api_server(self):
        self._api_server.kill()
        self._api_server.wait()
        self._api_server = self._spawn(*self._api_server.args)
        eventually(lambda: self.http.get("/readyz").is_success)

    def _spawn(self, name, *arguments, stdout=None):
        with (self.folder / f"{Path(name).name}.log").open("a") as log:
            process = subprocess.Popen([tool(name), *arguments], stdout=stdout or log, stderr=log, text=True)
        self._open.enter_context(process)
        self._open.callback(process.kill)
        return process

    def _start_own(self):
        folder, token, port = self.folder, secrets.token_hex(16), free_port()
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        key, certificate = folder / "tls.key", folder / "tls.crt"
        self._spawn(
            *("etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync", f"--listen-client-urls={clients}"),
            *(f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}"),
        )
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", key]
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate]
        subprocess.run([require("openssl"), *request, *names], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        settings = {
            "etcd-servers": clients,
            **dict.fromkeys(("bind-address", "advertise-address"), "127.0.0.1"),
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": certificate,
            **dict.fromkeys(("tls-private-key-file", "service-account-key-file"), key),
            "service-account-signing-key-file": key,
            "service-account-issuer": "https://issuer.invalid",
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "disable-admission-plugins": "ServiceAccount",
            "service-cluster-ip-range": "10.96.0.0/16",
        }
        self._api_server = self._spawn("kube-apiserver", *(f"--{name}={value}" for name, value in settings.items()))
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    def _install_crds(self):
        for plural in ("rayclusters", "rayjobs", "rayservices"):
            if not (path := TOOLS / "crds" / f"ray.io_{plural}.yaml").exists():
                missing("KubeRay's CRDs are not installed; `make kubernetes-tools` installs them")
            headers = {"content-type": "application/yaml"}
            url = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
            self.http.post(url, content=path.read_bytes(), headers=headers).raise_for_status()
            eventually(lambda: self.http.get(f"/apis/ray.io/v1/{plural}").is_success)  # noqa: B023


class Objects:
    """Those of one namespace, by the plural of their kind."""

    def __init__(self, http, namespace):
        self.http, self.name = http, namespace

    def path(self, plural, name=""):
        return f"{_PATHS.get(plural, '/api/v1')}/namespaces/{self.name}/{plural}/{name}".rstrip("/")

    def get(self, plural, name):
        answer = self.http.get(self.path(plural, name))
        return None if answer.status_code == 404 else answer.raise_for_status().json()

    def list(self, plural, selector=""):
        return self.http.get(self.path(plural), params={"labelSelector": selector}).raise_for_status().json()["items"]

    def names(self, plural, selector=""):
        return sorted(each["metadata"]["name"] for each in self.list(plural, selector))

    def create(self, plural, body):
        answer = self.http.post(self.path(plural), json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def patch(self, plural, name, changes):
        headers = {"content-type": "application/merge-patch+json"}
        answer = self.http.patch(self.path(plural, name), content=json.dumps(changes), headers=headers)
        assert answer.is_success or answer.status_code == 404, answer.text

    def set_status(self, plural, name, **status):
        self.patch(plural, f"{name}/status", {"status": status})

    def delete(self, plural, name, policy="Background"):
        self.http.request("DELETE", self.path(plural, name), json={"propagationPolicy": policy})
