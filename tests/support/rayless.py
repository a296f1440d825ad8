"""The real server with no Ray, for what is decided before a job starts. Its cluster's agent is simulated."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import httpx

from rayplex.client import Client
from tests.support.deployment import Deployment, eventually

ROOT = Path(__file__).parents[2]


class Rayless(Deployment):
    """A job whose entrypoint is `sleep SECONDS` seems to run for that long."""

    def __enter__(self):
        self._open = contextlib.ExitStack()
        self.log = self.folder / "output.log"
        agent = self._spawn("tests.support.rayless_agent")
        self._start_server()
        self.agent = f"http://127.0.0.1:{int(agent.stdout.readline())}"
        self.agent_token = "the-agents-own-token"
        self.client.attach_cluster(self.agent, self.agent_token)
        self.uid = self.client.get_cluster().uid
        return self

    def __exit__(self, *_):
        self._open.close()

    def restart(self):
        self.running.kill()
        self.running.wait()
        self._start_server()
        eventually(lambda: self.client.get_cluster().status == "READY")

    def _start_server(self):
        self.running = self._spawn("tests.support.rayless_server", "server", "--work-dir", self.folder)
        announced = self.running.stdout.readline()
        assert announced, self.log.read_text()
        self.server, self.token = announced.split()[-1], (self.home / "token").read_text()
        self.endpoint = f"{self.server}/w/default/c/default"
        self.dashboards = f"http://127.0.0.1:{json.loads((self.home / 'server.json').read_text())['dashboard_port']}"
        self.client = Client(self.endpoint, self.token)
        self.client.whoami()

    def session(self, token):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return self._open.enter_context(
            httpx.Client(base_url=self.server, headers=headers, timeout=30, trust_env=False, verify=False)
        )

    def _spawn(self, *arguments):
        with self.log.open("a") as log:
            command = [sys.executable, "-m", *arguments]
            process = subprocess.Popen(
                command, env=self.environment, cwd=ROOT, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self._open.enter_context(process)
        self._open.callback(process.kill)
        return process
