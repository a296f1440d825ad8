"""Looks inside packages, without unpacking them."""

import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from rayplex.core import checks
from rayplex.core.errors import TooLargeError
from rayplex.core.names import invalid

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_ENTRIES = 100_000
MAX_SOURCE_BYTES = 2**20
MAX_CHECKED_BYTES = 16 * 2**20
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)


def check(path: Path, name: str) -> None:
    total = 0
    try:
        for count, (entry, size) in enumerate(_entries(path, name), 1):
            total += size
            if total > MAX_UNPACKED_BYTES or count > MAX_ENTRIES:
                raise TooLargeError(
                    f"The archive unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB or {MAX_ENTRIES} files."
                )
            if posixpath.normpath(entry.replace("\\", "/")).split("/")[0] in ("", ".."):
                raise invalid(f"the archive's entry {entry[:200]!r} would be unpacked outside its folder.")
    except _DAMAGE as error:
        raise invalid(f"the archive cannot be read: {error}.") from error


def scan(path: Path) -> list[checks.Scan]:
    """Of the Python files of a zip package that mention Ray."""
    scans, budget = list[checks.Scan](), MAX_CHECKED_BYTES
    with zipfile.ZipFile(path) as archive:
        for entry in (each for each in archive.infolist() if each.filename.endswith(".py")):
            if budget < 0:
                problem = f"it and all after it are past the limit of {MAX_CHECKED_BYTES // 2**20} MiB of Python"
                return [*scans, checks.Scan(entry.filename, unreadable=(1, problem))]
            try:
                with archive.open(entry) as file:
                    content = file.read(MAX_SOURCE_BYTES + 1)
            except _DAMAGE as error:
                raise invalid(f"the archive's entry {entry.filename[:200]!r} cannot be read: {error}.") from error
            if len(content) > MAX_SOURCE_BYTES:
                scans.append(checks.Scan(entry.filename, unreadable=(1, "it is larger than 1 MiB")))
            elif b"ray" in content:
                budget -= len(content)
                scans.append(checks.scan(entry.filename, content))
    return scans


def _entries(path: Path, name: str) -> Iterator[tuple[str, int]]:
    """Each path that unpacking would write to or through, with its size."""
    if name.endswith((".zip", ".whl")):
        with zipfile.ZipFile(path) as archive:
            yield from ((each.filename, each.file_size) for each in archive.infolist())
        return
    with tarfile.open(path) as tar:
        for each in tar:
            yield each.name, each.size
            if each.issym() or each.islnk():
                yield posixpath.join(posixpath.dirname(each.name) if each.issym() else "", each.linkname), 0
