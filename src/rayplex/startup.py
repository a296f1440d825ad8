"""What `rayplex.pth` runs at every Python start: nothing but arranging for later imports to be noticed."""

import os
import sys

from rayplex.runtime.imports import after_import


def _extend_ray_cli() -> None:
    from rayplex.cli.ray_commands import extend

    extend(sys.modules["ray.scripts.scripts"].cli, _place_every_job)


def _place_every_job(virtual_cluster_id: "str | None", replica_sets: "dict[str, int] | None") -> None:
    from rayplex.runtime.private.job_client import place_every_job

    place_every_job(virtual_cluster_id, replica_sets)


def _extend_job_client() -> None:
    from rayplex.runtime.private.job_client import extend

    extend()


after_import("ray.scripts.scripts", _extend_ray_cli)
after_import("ray.dashboard.modules.job.sdk", _extend_job_client)

# Inside a job, `PYTHONPATH=. python main.py` or `python -I` hides the job's copy of the loader: put it back in sight.
_folder = os.environ.get("RAYPLEX_FENCE_FOLDER")
if _folder and _folder not in sys.path:
    sys.path.insert(0, _folder)
