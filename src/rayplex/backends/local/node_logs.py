"""The logs of a local cluster's own processes."""

import contextlib
import tempfile
from pathlib import Path

MAX_FILES = 100
MAX_BYTES = 32 * 2**10
"""Of each, from its end."""
_RAYS_OWN = ("raylet.err", "raylet.out", "gcs_server.err", "gcs_server.out", "dashboard.log", "runtime_env_agent.log")
_LINK = ".ray"


def new_folder(cluster_folder: Path, node: str) -> Path:
    """Ray's folder for one start of a node."""
    made = Path(tempfile.mkdtemp(prefix="", dir=(cluster_folder / "ray").resolve()))
    link = cluster_folder / f"{node}{_LINK}"
    link.unlink(missing_ok=True)
    link.symlink_to(made)
    return made


def read(cluster_folder: Path) -> dict[str, str]:
    if not (cluster_folder / "ray").exists():
        return {}
    files = {each.name: each for each in sorted(cluster_folder.glob("*.log"))}
    for link in sorted(cluster_folder.glob(f"*{_LINK}")):
        files.update({f"{link.stem}/{name}": link / "session_latest" / "logs" / name for name in _RAYS_OWN})
    logs: dict[str, str] = {}
    for name, path in files.items():
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(max(path.stat().st_size - MAX_BYTES, 0))
            if len(logs) < MAX_FILES and (content := file.read(MAX_BYTES)):
                logs[name] = content.decode(errors="replace")
    return logs
