"""Small state files that other processes read: private to their owner, and never seen half-written."""

import contextlib
import errno
import json
import os
import resource
import secrets
import tempfile
import time
from pathlib import Path
from typing import Any


def write_text(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    except BaseException:
        # On a full disk, each new try would leave another.
        Path(draft).unlink(missing_ok=True)
        raise


def flush_folder(folder: Path) -> None:
    """A new name outlasts a loss of power only after this."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot, and have no need to.
        with contextlib.suppress(OSError):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value))


def say_ready(info_file: Path, info: object) -> None:
    """For a process that a backend has started. It waits out a full disk, on which it could not say why it ends."""
    while True:
        try:
            return write_json(info_file, info)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        time.sleep(0.2)


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None


def secret(path: Path) -> str:
    """The random secret kept at `path`, which is made on first use."""
    if not path.exists():
        write_text(path, secrets.token_hex(32))
        flush_folder(path.parent)
    return path.read_text().strip()


def allow_many_open_files() -> None:
    """The server and the agent keep a connection for each running job."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
