"""Checks this machine and its home, and changes neither."""

import os
import resource
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlalchemy import Connection

from rayplex.core.errors import RayplexError
from rayplex.core.findings import Finding
from rayplex.core.ray_versions import check_ray_version, installed_ray
from rayplex.home import Home
from rayplex.store import expiry, formats, packages, sqlite
from rayplex.store.offline import OfflineDatabase
from rayplex.store.secrets import SecretStore

LOW_DISK_BYTES, FULL_DISK_BYTES = 2 * 2**30, 100 * 2**20
FEW_OPEN_FILES = 8192


def of_machine(home: Home) -> Iterator[Finding]:
    try:
        check_ray_version(version := installed_ray())
        yield Finding("ray", "ok", f"Ray {version} is supported.")
    except RayplexError as error:
        yield Finding("ray", "problem", str(error), "Install one of those.")
    nearest = next(each for each in (home.path, *home.path.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield Finding("home", "problem", f"{nearest} is not a folder that you can write.", "Set RAYPLEX_HOME to one.")
    elif exposed := [each for each in (home.token, home.secret_key, home.database) if _open_to_others(each)]:
        names = " ".join(map(str, exposed))
        yield Finding("home", "problem", "Other users can read the home's keys or database.", f"Run chmod 600 {names}")
    else:
        yield Finding("home", "ok", f"{home.path} can be written.")
    for folder, remedy in ((nearest, "Free some, or shorten `rayplex retention`."), (Path("/tmp"), "Ray needs more.")):
        free = shutil.disk_usage(folder).free
        found = f"{folder} has {free / 2**30:.1f} GiB free."
        if free < LOW_DISK_BYTES:
            yield Finding("disk", "problem" if free < FULL_DISK_BYTES else "warning", found, remedy)
        else:
            yield Finding("disk", "ok", found)
    if (most := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < FEW_OPEN_FILES:
        found = f"A process may open only {most} files, and each running job takes one."
        yield Finding("open files", "warning", found, f"Raise `ulimit -Hn` to at least {FEW_OPEN_FILES}.")


def of_database(home: Home, url: str | None) -> Iterator[Finding]:
    try:
        database = OfflineDatabase(home, url)
        if not (url or home.database.exists()):
            yield Finding("database", "ok", "There is none yet; the first server makes it.")
            return
        with database.reading() as connection:
            found = formats.require_known(connection)
            if damage := None if url else sqlite.damage(connection):
                yield Finding("database", "problem", f"{database.name} is damaged: {damage}.", "Restore a backup.")
            elif found is None:
                yield Finding("database", "ok", f"{database.name} is empty; the first server fills it.")
            elif found != formats.KNOWN[-1]:
                remedy = "Run `rayplex backup`: the next server migrates it, after which older ones refuse it."
                yield Finding("database", "warning", f"{database.name} has the older format {found}.", remedy)
            else:
                yield Finding("database", "ok", f"{database.name} has the latest format.")
                yield from _of_contents(home, connection)
    except RayplexError as error:
        yield Finding("database", "problem", str(error), "No server can start until that is mended.")


def _of_contents(home: Home, connection: Connection) -> Iterator[Finding]:
    key = os.environ.get("RAYPLEX_SECRET_KEY") or (
        home.secret_key.read_text().strip() if home.secret_key.exists() else ""
    )
    if shut := SecretStore(key).unreadable(connection):
        remedy = "Set RAYPLEX_SECRET_KEY to the key that they were stored under, or set them again."
        yield Finding("secrets", "problem", f"The key does not open the secrets {_some(shut)}.", remedy)
    else:
        yield Finding("secrets", "ok", "The key opens every secret.")
    if lost := packages.missing(connection, home.packages):
        remedy = "Check that RAYPLEX_HOME is this database's, or restore a backup."
        yield Finding("packages", "problem", f"{home.packages} lacks the packages {_some(lost)}.", remedy)
    else:
        yield Finding("packages", "ok", "Every package is there.")
    if not expiry.has_retention(connection):
        remedy = "To bound the disk that it takes, see `rayplex retention set --help`."
        yield Finding("retention", "warning", "None has been chosen, so all history is kept for ever.", remedy)


def _open_to_others(file: Path) -> bool:
    return file.exists() and bool(file.stat().st_mode & 0o004 and file.parent.stat().st_mode & 0o001)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
