"""Turns the local folders and files in a runtime environment into uploaded packages."""

import hashlib
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from pathspec import GitIgnoreSpec

from rayplex.client.text_files import read_text
from rayplex.core.errors import InvalidError, TooLargeError
from rayplex.core.runtime_envs import MAX_PACKAGE_BYTES, UPLOADED

ALWAYS_EXCLUDED = (".git", ".venv", "venv", "__pycache__")
_IGNORE_FILES = (".gitignore", ".rayignore")
_ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar.xz")

Upload = Callable[[str, IO[bytes]], None]
_Rules = Sequence[tuple[Path, GitIgnoreSpec]]


class Uploader:
    """Each method uploads what the server lacks, and returns the package's name."""

    def __init__(self, needs_upload: Callable[[str], bool], upload: Upload, runtime_env: Mapping[str, Any]) -> None:
        self._needs_upload = needs_upload
        self._upload = upload
        self._runtime_env = dict(runtime_env)
        self._excludes = self._runtime_env.pop("excludes", None) or []
        if not isinstance(self._excludes, list) or not all(isinstance(pattern, str) for pattern in self._excludes):
            raise InvalidError("The runtime_env's excludes must be a list of patterns.")

    def runtime_env(self) -> dict[str, Any]:
        """With each local path replaced by its package's URI."""
        portable = dict(self._runtime_env)
        if portable.get("working_dir"):
            portable["working_dir"] = self._uri("working_dir", portable["working_dir"], keep_folder_name=False)
        if isinstance(portable.get("py_modules"), list):
            portable["py_modules"] = [
                self._uri("module", each, keep_folder_name=True) for each in portable["py_modules"]
            ]
        for installer in ("pip", "uv"):
            if isinstance(portable.get(installer), str | os.PathLike):
                portable[installer] = _requirements(Path(portable[installer]))
        return portable

    def project(self, path: Path) -> str:
        if path.suffix.lower() == ".zip" and path.is_file():
            return self._archive(path, ".zip")
        return self._files(path.absolute(), path.absolute() if path.is_dir() else path.absolute().parent)

    def python_archive(self, path: Path) -> str:
        """A wheel is a zip file too. As that it is only unpacked, where Ray would run pip."""
        if path.suffix.lower() not in (".zip", ".whl"):
            raise InvalidError(f"The archive {path} is not a zip or wheel file.")
        return self._archive(path, ".zip")

    def _uri(self, field: str, location: object, keep_folder_name: bool) -> object:
        if not isinstance(location, str | os.PathLike) or "://" in str(location):
            return location
        path = Path(location).expanduser().resolve()
        if path.is_dir() or (keep_folder_name and path.suffix == ".py" and path.is_file()):
            return UPLOADED + self._files(path, path.parent if keep_folder_name else path)
        if path.is_file() and path.name.lower().endswith((*_ARCHIVES, ".whl")):
            return UPLOADED + self._archive(
                path, next((each for each in _ARCHIVES if path.name.lower().endswith(each)), None)
            )
        raise InvalidError(
            f"The {field} {location} {'is not a folder or an archive' if path.exists() else 'does not exist'}."
        )

    def _files(self, path: Path, root: Path) -> str:
        rules = [(path, GitIgnoreSpec.from_lines([*ALWAYS_EXCLUDED, *self._excludes]))]
        entries = list(_walk(path, rules)) if path.is_dir() else [path]
        name = f"_ray_pkg_{_digest(entries, root)}.zip"
        if self._needs_upload(name):
            with tempfile.TemporaryFile() as archive:
                _zip(entries, root, archive, path)
                self._upload(name, archive)
        return name

    def _archive(self, path: Path, extension: str | None) -> str:
        """With no `extension`, it keeps its own name."""
        _check_size(path.stat().st_size, path)
        name = f"_ray_pkg_{_digest([path], path.parent)}{extension}" if extension else path.name
        if self._needs_upload(name):
            with path.open("rb") as archive:
                try:
                    self._upload(name, archive)
                except (InvalidError, TooLargeError) as error:
                    raise type(error)(f"{path}: {error}") from error
        return name


def _requirements(path: Path) -> list[str]:
    """As pip reads them: without comments, and with continued lines joined."""
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in read_text(path).splitlines())
    return [line for line in "\n".join(lines).replace("\\\n", "").splitlines() if line]


def _walk(folder: Path, rules: _Rules) -> Iterator[Path]:
    """Files, and folders that are empty, in a fixed order."""
    for name in _IGNORE_FILES:
        if (folder / name).is_file():
            lines = read_text(folder / name).splitlines()
            rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
    entries = sorted(folder.iterdir())
    if not entries:
        yield folder
    for entry in entries:
        slash = "/" if entry.is_dir() else ""
        if any(spec.match_file(f"{entry.relative_to(base)}{slash}") for base, spec in rules):
            continue
        if entry.is_file():
            yield entry
        elif slash and not any(entry.samefile(above) for above in entry.parents):
            yield from _walk(entry, rules)


def _digest(entries: Sequence[Path], root: Path) -> str:
    digest = hashlib.sha256()
    for entry in entries:
        stat = entry.stat()
        digest.update(repr((entry.relative_to(root).as_posix(), stat.st_mode, stat.st_size)).encode())
        if entry.is_file():
            with entry.open("rb") as file:
                while chunk := file.read(2**20):
                    digest.update(chunk)
    return digest.hexdigest()[:40]


def _zip(entries: Sequence[Path], root: Path, target: IO[bytes], location: object) -> None:
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for entry in entries:
            if entry != root:
                archive.write(entry, entry.relative_to(root))
                _check_size(target.tell(), location)
    target.seek(0)


def _check_size(size: int, location: object) -> None:
    if size > MAX_PACKAGE_BYTES:
        raise TooLargeError(
            f"The package of {location} is larger than {MAX_PACKAGE_BYTES // 2**20} MiB. "
            "Leave large files out with .gitignore, .rayignore or the runtime_env's excludes."
        )
