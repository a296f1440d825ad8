"""What the faults are aimed at: a real cluster whose home has a small disk, and whose agent is behind a relay."""

import shutil
import subprocess

from rayplex.client import ClusterSpec, WorkerGroup
from rayplex.files import read_json
from tests.faults import witnesses
from tests.faults.supervised import PATIENCE_S, Supervised, insist
from tests.support.deployment import eventually
from tests.support.postgres import FOLDERS, PostgresServer
from tests.support.programs import require
from tests.support.relay import Relay


class Arena(Supervised):
    def __init__(self, folder, on_postgresql):
        """It mounts the disk, so it needs a mount namespace of its own."""
        super().__init__(folder)
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.home.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "home", self.home], check=True)
        self.postgres = PostgresServer(require("pg_ctl", *FOLDERS)) if on_postgresql else None
        if self.postgres:
            self.environment["RAYPLEX_DATABASE_URL"] = self.postgres.new_database()
        self.relay = Relay(self._agents_port)
        self.environment["FAULT_RELAY"] = str(self.relay.port)
        self.uid = ""

    def open(self):
        self.start_server()
        spec = ClusterSpec([WorkerGroup("a", 2, 2), WorkerGroup("b", 2, 2)])
        self.uid = insist(self.client.create_cluster, spec, idempotency_key="default").uid
        self.until_ready()
        self.client.create_virtual_cluster("ads", {"a": 1}, policy={"max_nodes": 2, "idle_timeout_s": 0.5})
        self.client.create_virtual_cluster("lab", {}, divisible=True, policy={"max_nodes": 2, "idle_timeout_s": 0.5})

    def close(self):
        if self.postgres:
            self.postgres.close()
        subprocess.run(["umount", self.home], check=True)

    def keep_evidence(self):
        """The disk ends with the namespace. Ray's logs stay where the copy's links lead."""
        shutil.copytree(self.home, self.folder / "home-at-the-end", symlinks=True)
        (self.folder / "processes").write_text("\n".join(witnesses.describe(witnesses.other_processes()) or []))

    def until_ready(self):
        eventually(lambda: insist(self.client.get_cluster).status == "READY", PATIENCE_S)

    def _agents_port(self):
        info = read_json(self.cluster_folder / "agent.json")
        if info is None:
            raise ConnectionRefusedError
        return int(info["address"].rpartition(":")[2])
