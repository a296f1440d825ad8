"""Backs up a home while it is in use, and restores one, into either kind of database."""

import contextlib
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rayplex import __version__
from rayplex.core.errors import ConflictError, NotFoundError
from rayplex.files import write_json
from rayplex.home import Home
from rayplex.store import accounts, backup_file
from rayplex.store.backup_file import DATABASE, FILES, FOLDERS
from rayplex.store.database import Database
from rayplex.store.offline import OfflineDatabase
from rayplex.store.packages import UPLOADING


def back_up(home: Home, database_url: str | None, output: IO[bytes]) -> list[str]:
    """Returns what the backup depends on and does not hold."""
    if not home.packages.is_dir():
        raise NotFoundError(f"No server has used the home {home.path}. Check RAYPLEX_HOME.")
    database = OfflineDatabase(home, database_url)
    outside = [text for name, text in _OUTSIDE.items() if os.environ.get(name)]
    with _workbench(home) as folder:
        # The snapshot may name a file that the server removes just after it, or one that it made just before.
        _hold_files(home, folder)
        database.snapshot(folder / DATABASE)
        _hold_files(home, folder)
        backup_file.write(folder, {"version": __version__, "created_ms": int(time.time() * 1000)}, output)
    return outside


def restore(home: Home, database_url: str | None, source: IO[bytes]) -> dict[str, object]:
    """Returns the backup's manifest. If this fails, the home and the database are as they were."""
    if home.database.exists() or home.server_info.exists() or any(_files_of(home)):
        raise ConflictError(f"The home {home.path} is already in use. Restore into a new RAYPLEX_HOME.")
    database = OfflineDatabase(home, database_url)
    database.require_empty()
    home.create()
    with _workbench(home) as folder:
        manifest = backup_file.unpack(source, folder)
        with contextlib.closing(Database(folder / DATABASE)) as unpacked:
            unpacked.transact(lambda connection: accounts.skip_epochs(connection, int(time.time())))
        try:
            database.fill_from(folder / DATABASE, lambda: _move_in(folder, home))
        except BaseException:
            for path in list(_files_of(home)):
                path.unlink()
            raise
    if database_url:
        write_json(home.server_info, {"postgresql": True})
    os.sync()
    return manifest


_OUTSIDE = {
    "RAYPLEX_SECRET_KEY": "RAYPLEX_SECRET_KEY, without which the secrets cannot be read",
    "RAYPLEX_LOG_ARCHIVE": "the logs in RAYPLEX_LOG_ARCHIVE",
}


@contextlib.contextmanager
def _workbench(home: Home) -> Iterator[Path]:
    """It is inside the home, so that files can be linked and moved instead of copied."""
    folder = home.path / ".workbench"
    with (home.path / ".workbench.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(f"Another backup or restore of {home.path} is under way.") from None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _files_of(home: Home) -> Iterator[Path]:
    def unless_removed(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    yield from (path for name in FILES if (path := home.path / name).exists())
    for top in FOLDERS:
        for folder, _, names in os.walk(home.path / top, onerror=unless_removed):
            yield from (Path(folder, name) for name in names if not name.startswith(UPLOADING))


def _hold_files(home: Home, folder: Path) -> None:
    for path in _files_of(home):
        held = folder / path.relative_to(home.path)
        held.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            try:
                os.link(path.resolve(), held)
            except (FileNotFoundError, FileExistsError):
                raise
            except OSError:
                # The file system has no hard links, or this folder is on another.
                shutil.copyfile(path, held)


def _move_in(folder: Path, home: Home) -> None:
    for path in list(_files_of(Home(folder))):
        target = home.path / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
    # The database must not reach the disk before the files that it names.
    os.sync()
