"""`python -m tests.faults.fragile_server` is `rayplex server`, with two changes that its environment can ask for.

With FAULT_RELAY, a port, it dials the default cluster's agent there. With FAULT_POINTS, a file, it is killed at each
point between storing and acting that the file does not list yet, and lists it. A point is the end of a transaction,
named for the tables and states that it wrote,
or either side of an act: a request that changes something, or the start or end of a process.
"""

import contextlib
import os
import re
import signal
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import aiohttp
from sqlalchemy import Engine, event

from rayplex.__main__ import main
from rayplex.backends.local import backend, processes
from rayplex.store.archive import Archive
from rayplex.store.database import Database

_WRITE = re.compile(r"""\s*(INSERT INTO|UPDATE|DELETE FROM) "?(\w+)""")
_STATE = re.compile(r"'(?:status|phase|cleaned_up)': (?:<\w+\.|')?(\w+)")
_BOOKKEEPING = ("event", "audit_log", "usage", "recent_use", "token", "server", "rayplex_lease")
"""Tables that nothing is done about. They would only multiply the names of the same points."""
_NAMES = re.compile(r"(?<=/jobs/)[^/]+|(?<=/packages/)[^/]+|(?<=/namespaces/)[^/]+|(?<=s/)[^/]*[-\d][^/]*$")
_lock = threading.Lock()
_writes = threading.local()


def reach(point):
    points = Path(os.environ["FAULT_POINTS"])
    with _lock:
        if points.exists() and point not in points.read_text().splitlines():
            with points.open("a") as file:
                print(point, file=file)
            os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def act(name):
    reach(f"before {name}")
    yield
    reach(f"after {name}")


def watch_transactions():
    transact = Database.transact

    @event.listens_for(Engine, "before_cursor_execute")
    def note(_connection, _cursor, statement, _parameters, context, _many):
        if (found := _WRITE.match(statement)) and not found[2].startswith(_BOOKKEEPING) and hasattr(_writes, "seen"):
            states = sorted(set(_STATE.findall(repr(context.compiled_parameters))))
            _writes.seen.add(" ".join([found[1].split()[0].lower(), found[2], *states]))

    def transact_and_reach(database, work):
        _writes.seen = set()
        result = transact(database, work)
        if _writes.seen:
            reach(f"stored: {', '.join(sorted(_writes.seen))}")
        return result

    Database.transact = transact_and_reach


def watch_acts():
    request, popen, end, put = aiohttp.ClientSession._request, subprocess.Popen, processes.end, Archive.put

    async def request_between_points(session, method, url, **options):
        path = _NAMES.sub("*", str(url).partition("?")[0].split("/", 3)[-1].join(["/", ""]))
        with contextlib.nullcontext() if method == "GET" else act(f"{method} {path}"):
            return await request(session, method, url, **options)

    class Popen(popen):
        def __init__(self, command, **options):
            with act(f"starting {kind(Path(command[-1]).stem)}") if "-m" in command else contextlib.nullcontext():
                super().__init__(command, **options)

    def end_between_points(ending):
        kinds = sorted({kind(each.name) for each in ending if each._mark()})
        with act(f"ending {', '.join(kinds)}") if kinds else contextlib.nullcontext():
            end(ending)

    async def put_between_points(*arguments):
        with act("archiving"):
            await put(*arguments)

    aiohttp.ClientSession._request, subprocess.Popen, Archive.put = request_between_points, Popen, put_between_points
    processes.end = backend.end = end_between_points


def kind(process_name):
    return process_name.partition("-")[0]


def dial_through(port):
    reach_agent = backend.LocalBackend.reach_agent

    async def through_the_relay(self, cluster):
        address = await reach_agent(self, cluster)
        return replace(address, url=f"http://127.0.0.1:{port}") if address and cluster.name == "default" else address

    backend.LocalBackend.reach_agent = through_the_relay


if __name__ == "__main__":
    if "FAULT_RELAY" in os.environ:
        dial_through(os.environ["FAULT_RELAY"])
    if "FAULT_POINTS" in os.environ:
        watch_transactions()
        watch_acts()
    main()
