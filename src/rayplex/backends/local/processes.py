"""Background processes that outlive the server, and can be found and ended by a later one.

Each has a record on disk with a random mark, written before it starts. The mark is in its environment and so in its
descendants', which is how we tell our processes from any other, whatever pids have been reused since.
"""

import asyncio
import contextlib
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from rayplex.files import read_json, write_json

MARK = "RAYPLEX_PROCESS_MARK"
_RECORD_SUFFIX = ".process"


class Process:
    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self.info_file = folder / f"{name}.json"
        """The process writes this once it is ready."""
        self._record = folder / f"{name}{_RECORD_SUFFIX}"

    @classmethod
    def all_in(cls, folder: Path) -> list["Process"]:
        return [cls(folder, record.stem) for record in sorted(folder.glob(f"*{_RECORD_SUFFIX}"))]

    def start(self, module: str, arguments: Sequence[str], env: Mapping[str, str]) -> None:
        end([self])
        mark = secrets.token_hex(16)
        write_json(self._record, {"mark": mark})
        with self.log.open("ab") as log:
            log.truncate(0)
            child = subprocess.Popen(
                [sys.executable, "-m", module, *arguments, str(self.info_file)],
                env={**env, MARK: mark},
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        write_json(self._record, {"mark": mark, "pid": child.pid})
        threading.Thread(target=child.wait, name=f"reap {self.name}", daemon=True).start()

    def is_running(self) -> bool:
        record = read_json(self._record) or {}
        if "pid" not in record:
            return False
        # For an instant during `exec` a process shows no environment.
        for _ in range(100):
            try:
                process = psutil.Process(record["pid"])
                if environment := process.environ():
                    return bool(environment.get(MARK) == record["mark"])
                if process.status() == psutil.STATUS_ZOMBIE or process.uids().real != psutil.Process().uids().real:
                    return False
            except psutil.Error:
                return False
            time.sleep(0.001)
        return False

    def info(self) -> Any:
        """What the process wrote when it was ready; None unless it is ready and still runs."""
        return read_json(self.info_file) if self.is_running() else None

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return lines[-1] if lines else "it ended without a message"

    def _mark(self) -> str | None:
        mark: str | None = (read_json(self._record) or {}).get("mark")
        return mark


async def first_to_end(processes: Sequence[Process]) -> Process:
    loop, descriptors = asyncio.get_running_loop(), []
    stirred = asyncio.Event()
    try:
        for process in processes:
            # Without pidfds, which came with Linux 5.3, the polling below does all the waiting.
            with contextlib.suppress(OSError, KeyError, AttributeError):
                descriptors.append(os.pidfd_open((read_json(process._record) or {})["pid"]))
                loop.add_reader(descriptors[-1], stirred.set)
        while not (ended := next((each for each in processes if not each.is_running()), None)):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(stirred.wait(), None if len(descriptors) == len(processes) else 1)
        return ended
    finally:
        for descriptor in descriptors:
            loop.remove_reader(descriptor)
            os.close(descriptor)


def end(processes: Iterable[Process]) -> None:
    """Kill these processes and all their descendants, and return when they are gone."""
    marks = {mark: process for process in processes if (mark := process._mark())}
    while marks and (marked := [each for each in psutil.process_iter() if _mark_of(each) in marks]):
        # Ray's workers overwrite their environment, so they are found as descendants. Parents are stopped first and
        # killed last: a node's keeper adopts whatever its descendants leave behind.
        _signal(marked, psutil.Process.suspend)
        while descendants := {each for parent in marked for each in _live_descendants(parent)} - set(marked):
            _signal(descendants, psutil.Process.kill)
            time.sleep(0.01)
        _signal(marked, psutil.Process.kill)
        while any(map(_is_live, marked)):
            time.sleep(0.01)
    for process in marks.values():
        process.info_file.unlink(missing_ok=True)
        process._record.unlink(missing_ok=True)


def _mark_of(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(MARK)
    except psutil.Error:
        return None


def _is_live(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _live_descendants(parent: psutil.Process) -> list[psutil.Process]:
    try:
        return [each for each in parent.children(recursive=True) if _is_live(each)]
    except psutil.Error:
        return []


def _signal(processes: Iterable[psutil.Process], action: Any) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            action(process)
