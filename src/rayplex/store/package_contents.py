"""Looks inside packages, without unpacking them."""

import io
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from rayplex.core import checks
from rayplex.core.errors import TooLargeError
from rayplex.core.names import invalid

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_ENTRIES = 100_000
MAX_ZIP_INDEX_BYTES = 20 * 2**20
MAX_TAR_HEADER_BYTES, _USUAL_TAR_HEADER_BYTES = 2**20, 2048
MAX_SOURCE_BYTES = 2**20
MAX_CHECKED_BYTES = 16 * 2**20
_PIECE_BYTES = 2**20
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


def in_one_folder(path: Path) -> Iterator[bytes]:
    """The zip file again, piece by piece, with all that it has inside one folder."""
    out = _Pieces()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(out, "w") as target:
        for entry in source.infolist():
            moved = zipfile.ZipInfo(f"package/{entry.filename}", entry.date_time)
            moved.external_attr, moved.file_size = entry.external_attr, entry.file_size
            with source.open(entry) as content, target.open(moved, "w") as copy:
                while piece := content.read(_PIECE_BYTES):
                    copy.write(piece)
                    if len(out.written) >= _PIECE_BYTES:
                        yield out.take()
    yield out.take()


class _Pieces(io.RawIOBase):
    def __init__(self) -> None:
        self.written = bytearray()

    def write(self, piece: Any) -> int:
        self.written += piece
        return len(piece)

    def take(self) -> bytes:
        taken, self.written = self.written, bytearray()
        return bytes(taken)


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


def only_source(path: Path) -> tuple[str, str] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            (entry,) = archive.infolist()
            is_source = entry.filename.endswith(".py") and entry.file_size <= MAX_SOURCE_BYTES
            return (entry.filename, archive.read(entry).decode("utf-8-sig")) if is_source else None
    except _DAMAGE:
        return None


def _entries(path: Path, name: str) -> Iterator[tuple[str, int]]:
    """Each path that unpacking would write to or through, with its size."""
    with path.open("rb") as file:
        if name.endswith((".zip", ".whl")):
            with zipfile.ZipFile(cast(IO[bytes], _Rationed(file, MAX_ZIP_INDEX_BYTES))) as archive:
                yield from ((each.filename, each.file_size) for each in archive.infolist())
            return
        with _RationedTar.open(fileobj=file) as tar:
            for each in tar:
                tar.unpacked.allowance = min(tar.unpacked.allowance + _USUAL_TAR_HEADER_BYTES, MAX_TAR_HEADER_BYTES)
                yield each.name, each.size
                if each.issym() or each.islnk():
                    yield posixpath.join(posixpath.dirname(each.name) if each.issym() else "", each.linkname), 0


class _Rationed:
    """`zipfile` and `tarfile` take an index or a header into memory whole, however long the archive says that it is."""

    def __init__(self, file: IO[bytes], allowance: int) -> None:
        self.allowance = allowance
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        self.allowance -= max(size, 0)
        if self.allowance < 0:
            raise TooLargeError(f"The archive has more than {MAX_ENTRIES} files, or too long a list of their names.")
        return self._file.read(size)


class _RationedTar(tarfile.TarFile):
    def __init__(self, name: None, mode: Any, fileobj: IO[bytes], **options: Any) -> None:
        self.unpacked: Any = _Rationed(fileobj, MAX_TAR_HEADER_BYTES)
        super().__init__(name, mode, self.unpacked, **options)
