"""Running clusters of each system, all of one shape: a head with no CPUs, and two-CPU workers of types a and b."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmarks.environments import bin_folder
from rayplex.client import Client

NODES = {"a": 2, "b": 2}
_MARK = "BENCHMARK_SYSTEM"


class System:
    """Use as a context manager: entering starts the cluster, and leaving ends all its processes."""

    def __init__(self, name: str, nodes: dict[str, int] = NODES) -> None:
        self.name = name
        self.nodes = nodes
        self.folder = Path(tempfile.mkdtemp(prefix="bench", dir="/tmp"))
        self.token = os.urandom(16).hex()
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "RAYPLEX_"))}
        self.env = {**inherited, "PATH": f"{bin_folder(name)}:{os.environ['PATH']}", _MARK: str(self.folder)}

    def connect(self, endpoint: str) -> None:
        url = urlsplit(endpoint)
        self._prefix, self._host, self._kept = url.path, url.netloc, threading.local()

    def __exit__(self, *_: object) -> None:
        self.end_processes()

    def end_processes(self) -> None:
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.1)
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, program: str, *arguments: object, **env: str) -> str:
        command = [str(bin_folder(self.name) / program), *map(str, arguments)]
        done = subprocess.run(command, env={**self.env, **env}, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def http(self, method: str, path: str, body: object = None) -> Any:
        """On the thread's kept connection, unless it has been idle long enough for the server to close it."""
        kept = self._kept
        if time.monotonic() > getattr(kept, "good_until", 0):
            kept.connection = http.client.HTTPConnection(self._host)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        kept.connection.request(
            method, self._prefix + path, content, {"authorization": f"Bearer {self.token}", "user-agent": "benchmarks"}
        )
        response = kept.connection.getresponse()
        reply = response.read()
        kept.good_until = time.monotonic() + 2
        if response.status != 200:
            raise RuntimeError(f"{self.name}: {method} {path} gave {response.status}: {reply[:2000]!r}")
        return json.loads(reply) if reply else None

    def submit(self, entrypoint: str, **fields: object) -> str:
        return str(self.http("POST", "/api/jobs/", {"entrypoint": entrypoint, **fields})["submission_id"])

    def until_ended(self, job_id: str, timeout: float = 300, pause_s: float = 0.02) -> Any:
        deadline = time.monotonic() + timeout
        while (job := self.http("GET", f"/api/jobs/{job_id}"))["status"] in ("PENDING", "RUNNING"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name}: job {job_id} took over {timeout} s")
            time.sleep(pause_s)
        return job

    def wait(self, job_id: str, timeout: float = 300) -> None:
        if (job := self.until_ended(job_id, timeout))["status"] != "SUCCEEDED":
            raise RuntimeError(f"{self.name}: job {job_id} is {job['status']}: {job['message']}")

    def processes(self) -> set[psutil.Process]:
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == str(self.folder):
                    found |= {process, *process.children(recursive=True)}
        return found


class Rayplex(System):
    def __init__(self, nodes: dict[str, int] = NODES, environment: str = "rayplex", preload: str = "") -> None:
        super().__init__(environment, nodes)
        self.env.update(RAYPLEX_HOME=str(self.folder / "home"), RAYPLEX_PRELOAD=preload)

    def start(self) -> None:
        self.run("rayplex", "up", "--nodes", ",".join(f"{name}={count}" for name, count in self.nodes.items()))

    def __enter__(self) -> "Rayplex":
        self.start()
        variables = json.loads(self.run("rayplex", "env", "--format", "json"))
        self.env.update(variables)
        self.token = variables["RAYPLEX_TOKEN"]
        self.connect(variables["RAY_ADDRESS"])
        self.client = Client(variables["RAY_ADDRESS"], self.token)
        return self

    def __exit__(self, *_: object) -> None:
        self.run("rayplex", "down")
        super().__exit__()


class Peer(System):
    """Stock Ray or ant-ray, started as their documentation says."""

    def start(self) -> None:
        self.env.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1")
        self.env.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=self.token)
        gcs_port, self._dashboard_port = _free_port(), _free_port()
        common = ["start", "--node-ip-address=127.0.0.1", "--min-worker-port=0", "--max-worker-port=0"]
        common += [f"--object-store-memory={2**30}", f"--temp-dir={self.folder}"]

        def ports() -> list[str]:
            return [f"--dashboard-agent-listen-port={_free_port()}"]

        head = ["--head", "--num-cpus=0", f"--port={gcs_port}", f"--dashboard-port={self._dashboard_port}"]
        self.run("ray", *common, *ports(), *head, f"--ray-client-server-port={_free_port()}")
        for node_type, count in self.nodes.items():
            for _ in range(count):
                worker = [f"--address=127.0.0.1:{gcs_port}", "--num-cpus=2"]
                self.run("ray", *common, *ports(), *worker, RAY_NODE_TYPE_NAME=node_type)

    def __enter__(self) -> "Peer":
        self.start()
        self.env["RAY_ADDRESS"] = f"http://127.0.0.1:{self._dashboard_port}"
        self.connect(self.env["RAY_ADDRESS"])
        return self


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
