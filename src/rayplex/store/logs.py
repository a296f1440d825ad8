"""Our copy of each job's log. Its length is also the offset at which copying resumes after a restart."""

import os
from pathlib import Path

CHUNK_BYTES = 256 * 2**10


class LogStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, job_uid: str) -> Path:
        return self._folder / f"{job_uid}.log"

    def size(self, job_uid: str) -> int:
        path = self.path(job_uid)
        return path.stat().st_size if path.exists() else 0

    def append(self, job_uid: str, chunk: bytes) -> None:
        with self.path(job_uid).open("ab") as file:
            file.write(chunk)

    def flush(self, job_uid: str) -> None:
        with self.path(job_uid).open("ab") as file:
            os.fsync(file.fileno())

    def read(self, job_uid: str, offset: int) -> bytes:
        """The next chunk, which is empty at the end."""
        try:
            with self.path(job_uid).open("rb") as file:
                file.seek(offset)
                return file.read(CHUNK_BYTES)
        except FileNotFoundError:
            return b""

    def remove(self, job_uid: str) -> None:
        self.path(job_uid).unlink(missing_ok=True)
