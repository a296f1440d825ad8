"""The logs of a local cluster's own processes."""

import contextlib
import shutil
import tempfile
from pathlib import Path

MAX_FILES = 100
MAX_BYTES = 32 * 2**10
"""Of each, from its end."""
_RAYS_OWN = ("raylet.err", "raylet.out", "gcs_server.err", "gcs_server.out", "dashboard.log", "runtime_env_agent.log")
_LINK, _PREVIOUS = ".ray", ".previous"


def new_folder(cluster_folder: Path, node: str) -> Path:
    """Ray's folder for one start of a node. That of the last start is kept, as it tells why the node ended."""
    link, previous = (cluster_folder / f"{node}{suffix}{_LINK}" for suffix in ("", _PREVIOUS))
    if link.is_symlink():
        if _is_current(previous):
            shutil.rmtree(previous.resolve(), ignore_errors=True)
        link.replace(previous)
    link.symlink_to(made := Path(tempfile.mkdtemp(prefix="", dir=(cluster_folder / "ray").resolve())))
    return made


def _is_current(link: Path) -> bool:
    """A folder from before the cluster's last start has gone, and its name under /tmp may be someone else's."""
    return link.resolve().parent == (link.parent / "ray").resolve()


def read(cluster_folder: Path) -> dict[str, str]:
    if not (cluster_folder / "ray").exists():
        return {}
    files = {each.name: each for each in sorted(cluster_folder.glob("*.log"))}
    links = filter(_is_current, cluster_folder.glob(f"*{_LINK}"))
    for link in sorted(links, key=lambda each: (_PREVIOUS in each.name, each)):
        files.update({f"{link.stem}/{name}": link / "session_latest" / "logs" / name for name in _RAYS_OWN})
    logs: dict[str, str] = {}
    for name, path in files.items():
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(max(path.stat().st_size - MAX_BYTES, 0))
            if len(logs) < MAX_FILES and (content := file.read(MAX_BYTES)):
                logs[name] = content.decode(errors="replace")
    return logs
