"""Rayplex as the zip file that every pod of a shared cluster mounts, so that a stock Ray image will do."""

import io
import zipfile
from functools import cache
from pathlib import Path

import rayplex

# On a job's path this hides an installed Rayplex, so it has the client too.
_PARTS = ("agent", "runtime", "core", "client")


@cache
def build() -> bytes:
    folder, buffer = Path(rayplex.__file__).parent, io.BytesIO()
    sources = [*folder.glob("*.py"), *(each for part in _PARTS for each in (folder / part).rglob("*.py"))]
    with zipfile.ZipFile(buffer, "w") as archive:
        for source in sorted(sources):
            name = source.relative_to(folder.parent).as_posix()
            archive.writestr(zipfile.ZipInfo(name), source.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
