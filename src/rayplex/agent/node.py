"""The node launcher: `python -m rayplex.agent.node SPEC INFO_FILE` starts a Ray node and then becomes its keeper."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from rayplex.agent import keeper
from rayplex.agent.checks import require_ray, require_reachable
from rayplex.core.nodes import LOOPBACK, NodeInfo, NodeSpec
from rayplex.files import write_json


def run(spec: NodeSpec, on_ready: Callable[[NodeInfo], None]) -> NoReturn:
    require_ray()
    if spec.gcs_address:
        require_reachable(spec.gcs_address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if spec.type:
        os.environ["RAY_NODE_TYPE_NAME"] = spec.type
    if spec.ip_address == LOOPBACK:
        # Otherwise Ray replaces loopback with the address that it finds by routing toward a public one.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    keeper.adopt_orphans()
    try:
        # Ray reads the variables above when it is imported.
        from rayplex.agent.private.launch import launch

        os.chdir(spec.work_dir)
        info = launch(spec)
        on_ready(info)
    except BaseException:
        keeper.end_descendants()
        raise
    # The same process, and so still the parent of Ray's, but without the memory that importing Ray took.
    os.execv(sys.executable, [sys.executable, "-I", "-S", keeper.__file__, *map(str, info.essential_pids)])


if __name__ == "__main__":
    run(NodeSpec(**json.loads(sys.argv[1])), lambda info: write_json(Path(sys.argv[2]), asdict(info)))
