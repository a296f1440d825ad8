"""The backup's format: a gzipped tar file of a manifest, the database as a SQLite file, and the home's files."""

import gzip
import json
import os
import re
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import IO

from rayplex.core.errors import ConflictError, InvalidError

MANIFEST, DATABASE = "rayplex-backup.json", "rayplex.db"
FILES, FOLDERS = ("token", "secret-key"), ("packages", "logs", "archive")
_LAYOUT = 1
_NAME = re.compile(rf"{'|'.join(map(re.escape, (DATABASE, *FILES)))}|({'|'.join(FOLDERS)})(/(?!\.\.?(/|$))[^/]+)+")


def write(folder: Path, about: dict[str, object], output: IO[bytes]) -> None:
    """Of all that is in `folder`."""
    paths = sorted(each for each in folder.rglob("*") if each.is_file())
    (folder / MANIFEST).write_text(json.dumps({"layout": _LAYOUT, "files": len(paths), **about}))
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=output) as packed,
        tarfile.open(fileobj=packed, mode="w|") as tar,
    ):
        for path in (folder / MANIFEST, *paths):
            with path.open("rb") as file:
                # A log that is still growing is taken as far as it goes now.
                member, status = tarfile.TarInfo(path.relative_to(folder).as_posix()), os.fstat(file.fileno())
                member.size, member.mtime, member.mode = status.st_size, int(status.st_mtime), 0o600
                tar.addfile(member, file)


def unpack(source: IO[bytes], folder: Path) -> dict[str, object]:
    """Returns the manifest, once all of the file has proved sound."""
    manifest, count = None, 0
    try:
        with gzip.GzipFile(fileobj=source, mode="rb") as packed, tarfile.open(fileobj=packed, mode="r|") as tar:
            for member in tar:
                content = tar.extractfile(member) if member.isfile() else None
                if manifest is None:
                    manifest = _manifest(member, content)
                elif content and _NAME.fullmatch(member.name):
                    _save(content, folder / member.name)
                    count += 1
                else:
                    raise InvalidError(f"The backup holds {member.name[:200]!r}, which `rayplex backup` never writes.")
            # The checksum is at the very end.
            while packed.read(2**20):
                pass
    except (gzip.BadGzipFile, tarfile.TarError, EOFError, zlib.error) as error:
        raise InvalidError(f"The file is damaged, cut short or not a Rayplex backup: {error}") from error
    if manifest is None or manifest.get("files") != count or not (folder / DATABASE).exists():
        raise InvalidError("The backup lacks some of its files.")
    return manifest


def _manifest(member: tarfile.TarInfo, content: IO[bytes] | None) -> dict[str, object]:
    try:
        manifest = dict(json.loads(content.read(2**16))) if content and member.name == MANIFEST else {}
    except (ValueError, TypeError):
        manifest = {}
    if "layout" not in manifest:
        raise InvalidError("The file is not a Rayplex backup.")
    if manifest["layout"] != _LAYOUT:
        raise ConflictError(f"The backup is from Rayplex {manifest.get('version')}. Upgrade to restore it.")
    return manifest


def _save(content: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
