"""A server that is started again whenever it ends, as a service manager would, and a client that insists."""

import subprocess
import sys
import threading
import time
from pathlib import Path

from rayplex.client import Client, UnavailableError
from tests.support.deployment import Deployment, eventually
from tests.support.postgres import free_port

ROOT = Path(__file__).parents[2]
PATIENCE_S = 100
TOKEN = "the-first-admins-long-token"


def insist(call, *arguments, despite=UnavailableError, **options):
    """Repeat a call until the server answers it."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            return call(*arguments, **options)
        except despite:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class Supervised(Deployment):
    def __init__(self, folder):
        super().__init__(folder, RAYPLEX_ADMIN_TOKEN=TOKEN)
        self.log, self._points = folder / "server.log", folder / "points"
        self._port = free_port()
        self.server, self.token = f"http://127.0.0.1:{self._port}", TOKEN
        self.client = Client(self.server, TOKEN, timeout=10)
        self.environment["FAULT_POINTS"] = str(self._points)
        self.may_start = threading.Event()
        self.may_start.set()
        self.running, self._closing, self.exit_codes = None, False, set()

    def start_server(self):
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()
        insist(self.client.whoami)

    def stop_server(self):
        self._closing = True
        self.may_start.set()
        eventually(lambda: self.running.kill() or not self._supervisor.is_alive())

    def crash_at_each_new_point(self):
        self._points.touch()

    def points(self):
        return self._points.read_text().splitlines() if self._points.exists() else []

    def _supervise(self):
        command = [sys.executable, "-m", "tests.faults.fragile_server", "server", "--port", str(self._port)]
        while self.may_start.wait() and not self._closing:
            with self.log.open("a") as log:
                options = {"env": self.environment, "cwd": ROOT, "stdout": log, "stderr": log}
                self.running = subprocess.Popen([*command, "--work-dir", self.folder], **options)
            self.exit_codes.add(self.running.wait())
