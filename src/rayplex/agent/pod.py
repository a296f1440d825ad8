"""The first process of a Ray pod: `python -m rayplex.agent.pod GROUP` runs its node and, on the head, the agent.

GROUP is a worker group in JSON, or null for the head. KubeRay's variables tell the rest.
"""

import compileall
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rayplex.agent import keeper
from rayplex.core.clusters import WorkerGroup
from rayplex.core.nodes import AGENT_PORT, GCS_PORT, METRICS_PORT, RAYLET_PORT, NodeSpec, preload_setting
from rayplex.files import allow_many_open_files, read_json

RESTART_PAUSE_S = 1.0


def main(group: WorkerGroup | None) -> int:
    allow_many_open_files()
    compileall.compile_dir(Path(__file__).parents[1] / "runtime", quiet=2)
    # Whatever Ray starts inherits its environment. A job must find neither the agent's token nor a default address.
    token, _ = os.environ.pop("RAYPLEX_AGENT_TOKEN", ""), os.environ.pop("RAY_ADDRESS", None)
    info_file = Path(tempfile.mkdtemp(prefix="rayplex")) / "node.json"
    spec = json.dumps(asdict(_node_spec(group)))
    node = subprocess.Popen([sys.executable, "-m", "rayplex.agent.node", spec, info_file])
    ending = threading.Event()

    def leave(*_: Any) -> None:
        """A raylet that is asked to end tells the GCS, which would otherwise take seconds to miss it."""
        ending.set()
        with contextlib.suppress(ProcessLookupError):
            os.kill(info["essential_pids"][0] if group and (info := read_json(info_file)) else node.pid, signal.SIGTERM)

    signal.signal(signal.SIGTERM, leave)
    if group is None:
        threading.Thread(target=_keep_agent, args=(info_file, token), daemon=True).start()
    if node.wait() == keeper.ENDED_ON_REQUEST and group:
        # Were this to exit, Kubernetes would start the node again before the server has had the pod deleted.
        print("The node has been stopped. The pod waits to be deleted.", flush=True)
        ending.wait()
    return 0 if ending.is_set() else 1


def _node_spec(group: WorkerGroup | None) -> NodeSpec:
    resources = dict(group.resources) if group else {}
    return NodeSpec(
        group.name if group else None,
        folder="/tmp/ray",
        work_dir=str(Path.cwd()),
        cpus=group.ray_cpus if group else 0,
        gpus=int(resources.pop("GPU", 0)),
        memory=group.memory if group else None,
        resources=resources,
        gcs_address=f"{os.environ['FQ_RAY_IP']}:{GCS_PORT}" if group else None,
        gcs_port=GCS_PORT,
        raylet_port=RAYLET_PORT,
        metrics_port=METRICS_PORT,
        ip_address=os.environ["POD_IP"],
        preload=preload_setting(os.environ),
    )


def _keep_agent(info_file: Path, token: str) -> None:
    while (info := read_json(info_file)) is None:
        time.sleep(0.05)
    listen = f"{os.environ['POD_IP']}:{AGENT_PORT}"
    command = [sys.executable, "-m", "rayplex.agent", info["gcs_address"], info_file.with_name("agent.json")]
    while True:
        subprocess.run(command, env={**os.environ, "RAYPLEX_AGENT_TOKEN": token, "RAYPLEX_AGENT_LISTEN": listen})
        time.sleep(RESTART_PAUSE_S)


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    sys.exit(main(given and WorkerGroup(**given)))
