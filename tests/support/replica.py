"""One `rayplex server` in the foreground, of the several that may share a home."""

import contextlib
import subprocess

import httpx

from rayplex.client import Client
from tests.support.deployment import BIN, eventually
from tests.support.postgres import free_port

TOKEN = "the-first-admins-long-token"


class Replica:
    def __init__(self, deployment, url, **environment):
        port = free_port()
        self.address = f"http://127.0.0.1:{port}"
        self.client = Client(self.address, TOKEN)
        self._log = deployment.folder / f"server-{port}.log"
        given = {"RAYPLEX_DATABASE_URL": url, "RAYPLEX_ADMIN_TOKEN": TOKEN, "RAYPLEX_SECRET_KEY": "a key"}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [BIN / "rayplex", "server", "--port", str(port)],
                env={**deployment.environment, **given, **environment},
                cwd=deployment.folder,
                stdout=log,
                stderr=log,
            )

    def get(self, path, **options):
        return httpx.get(self.address + path, trust_env=False, verify=False, timeout=30, **options)

    def probe(self, path):
        with contextlib.suppress(httpx.TransportError):
            return self.get(path).status_code

    def until(self, path, status):
        eventually(lambda: self.process.poll() is not None or self.probe(path) == status)
        assert self.process.poll() is None, self.log()
        return self

    def active(self):
        return self.until("/readyz", 200)

    def standing_by(self):
        return self.until("/readyz", 503)

    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
