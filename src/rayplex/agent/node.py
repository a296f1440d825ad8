"""The node launcher: `python -m rayplex.agent.node SPEC INFO_FILE` starts a Ray node and then becomes its keeper."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

from rayplex.agent import keeper
from rayplex.agent.checks import require_ray, require_reachable
from rayplex.core.nodes import LOOPBACK, STAY_ON_LOOPBACK, NodeInfo, NodeSpec
from rayplex.files import read_json, say_ready
from rayplex.runtime.forking import stub


def run(spec: NodeSpec, on_ready: Callable[[NodeInfo], None]) -> NoReturn:
    require_ray()
    if spec.gcs_address:
        require_reachable(spec.gcs_address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if spec.type:
        os.environ["RAY_NODE_TYPE_NAME"] = spec.type
    if spec.ip_address == LOOPBACK:
        os.environ.update(STAY_ON_LOOPBACK)
    keeper.adopt_orphans()
    Path(spec.folder).mkdir(exist_ok=True)
    os.chdir(spec.folder)
    try:
        fork_server = [] if spec.preload is None else _start_fork_server(spec.folder, spec.preload)
        # Ray reads the variables above when it is imported.
        from rayplex.agent.private.launch import launch

        if spec.head_info_file:
            spec = replace(spec, gcs_address=_wait_for_head(Path(spec.head_info_file)))
        os.chdir(spec.work_dir)
        essential = ",".join(map(str, launch(spec, on_ready)))
    except BaseException:
        keeper.end_descendants()
        raise
    # The same process, and so still the parent of Ray's, but without the memory that importing Ray took.
    os.chdir(spec.folder)
    os.execv(sys.executable, [sys.executable, "-I", "-S", keeper.__file__, essential, *fork_server])


def _start_fork_server(folder: str, preload: list[str]) -> list[str]:
    """Returns its pid and its command."""
    os.environ[stub.SOCKET] = address = f"{folder}/fork"
    command = [sys.executable, "-m", "rayplex.runtime.forking.server", address, *preload]
    return [str(os.posix_spawn(sys.executable, command, os.environ)), *command]


def _wait_for_head(info_file: Path) -> str:
    """Whoever started us ends us if the head never comes."""
    while (info := read_json(info_file)) is None:
        time.sleep(0.02)
    return str(info["gcs_address"])


if __name__ == "__main__":
    try:
        run(NodeSpec(**json.loads(sys.argv[1])), lambda info: say_ready(Path(sys.argv[2]), asdict(info)))
    except Exception:
        traceback.print_exc()
    finally:
        # The thread that starts the dashboard would wait a minute for the GCS, and then have the last word.
        os._exit(1)
