"""The real server and store, with a simulated agent in place of a Ray cluster."""

import contextlib
import json
import subprocess
import sys
import time
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from benchmarks.environments import bin_folder
from benchmarks.systems import Rayplex
from rayplex.client import Client, RayplexError


class Simulated(Rayplex):
    agent_module = "benchmarks.simulated_agent"
    program = (bin_folder("rayplex") / "rayplex",)

    def __init__(self, nodes: int) -> None:
        super().__init__({"a": nodes})

    def __enter__(self) -> "Simulated":
        self._agent = self.start_agent(self.nodes["a"])
        self.start()
        self.client.attach_cluster(self._agent, "token")
        return self

    def start_agent(self, nodes: int) -> str:
        """Returns its address. Any number of clusters can be attached to one that has no nodes."""
        command = [sys.executable, "-m", self.agent_module, str(nodes)]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True).stdout as output:
            return f"http://127.0.0.1:{int(output.readline())}"

    def start(self) -> None:
        """Returns once the server listens."""
        command = [*self.program, "server"]
        server = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        with server.stdout as output:
            self.address = output.readline().split()[-1]
        self.server = psutil.Process(server.pid)
        self.token = (self.folder / "home" / "token").read_text()
        self.client = Client(self.address, self.token, timeout=120)

    def crash_and_restart(self) -> float:
        """The seconds until the cluster is READY again."""
        self.server.kill()
        self.server.wait()
        began = time.perf_counter()
        self.start()
        while True:
            with contextlib.suppress(RayplexError):
                if self.client.get_cluster().status == "READY":
                    return time.perf_counter() - began
            time.sleep(0.05)

    def ask_agent(self, method: str, path: str) -> Any:
        return json.loads(_fetch(Request(self._agent + path, method=method)))

    def metrics(self) -> str:
        return _fetch(Request(f"{self.address}/metrics", headers={"authorization": f"Bearer {self.token}"}))

    def __exit__(self, *_: object) -> None:
        self.end_processes()


def _fetch(request: Request) -> str:
    with build_opener(ProxyHandler({})).open(request) as response:
        return str(response.read().decode())
