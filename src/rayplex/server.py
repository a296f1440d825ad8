"""Puts the server together and runs it."""

import asyncio
import contextlib
import gc
import hmac
import logging
import os
import signal
import ssl
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rayplex.files import allow_many_open_files, secret
from rayplex.home import Home
from rayplex.rotation import keep_rotating
from rayplex.seat import Seat

if TYPE_CHECKING:
    from rayplex.control.leadership import Leadership


def run(
    home: Home,
    host: str,
    port: int | None,
    dashboard_port: int | None,
    tls: ssl.SSLContext | None,
    work_dir: Path,
    database_url: str | None,
    namespace: str | None,
) -> None:
    """Serve until SIGTERM or SIGINT. Clusters and jobs go on running after that."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    allow_many_open_files()
    seat = Seat(home, host, port, dashboard_port, secure=tls is not None, shared=bool(database_url))
    leadership = _leadership(seat, database_url) if database_url else None
    if leadership is None:
        # Clients may connect from here on; they wait in the socket's queue while the rest loads.
        seat.announce()
    import uvloop

    try:
        with contextlib.suppress(KeyboardInterrupt):
            uvloop.run(_serve(home, seat, leadership, tls, work_dir, namespace))
    finally:
        # Only now have all its tasks and threads ended.
        if leadership:
            leadership.resign()


def _leadership(seat: Seat, database_url: str) -> "Leadership":
    from rayplex.control.leadership import Leadership
    from rayplex.store.postgres import Postgres

    # The local backend goes by this in keeping PGPASSWORD and the like from jobs.
    os.environ["RAYPLEX_DATABASE_URL"] = database_url
    return Leadership(Postgres(database_url), seat.name, seat.step_down)


async def _serve(
    home: Home,
    seat: Seat,
    leadership: "Leadership | None",
    tls: ssl.SSLContext | None,
    work_dir: Path,
    namespace: str | None,
) -> None:
    gc.disable()
    import uvicorn

    from rayplex.api.app import create_app
    from rayplex.api.bodies import MAX_BODY_BYTES
    from rayplex.api.front import Front
    from rayplex.api.protocol import BoundedHead
    from rayplex.backends.local.backend import LocalBackend, NoLocalNodes
    from rayplex.console.mount import with_console
    from rayplex.control.people import People
    from rayplex.control.plane import ControlPlane
    from rayplex.control.secrets import Secrets
    from rayplex.control.services import Services
    from rayplex.store.archive import Archive
    from rayplex.store.database import Database
    from rayplex.store.logs import LogStore
    from rayplex.store.packages import PackageStore
    from rayplex.store.secrets import SecretStore

    front = Front(seat.port, lambda: leadership is None or leadership.reaches_database)
    config = uvicorn.Config(
        front,
        interface="asgi3",
        http=BoundedHead,
        ws_max_size=MAX_BODY_BYTES,
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    config.load()
    config.ssl = tls
    web = uvicorn.Server(config)

    def leave(*_: object) -> None:
        seat.leaving = web.should_exit = True

    # uvicorn raises the signal again once it has stopped, which must not end the process before it has tidied up.
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, leave)
    archive = Archive(os.environ.get("RAYPLEX_LOG_ARCHIVE") or str(home.archive))
    if os.environ.get("RAYPLEX_LOG_ARCHIVE"):
        await archive.check()
    async with contextlib.AsyncExitStack() as stack:
        serving = None
        if leadership:
            serving = asyncio.create_task(web.serve(seat.listeners))
            gc.enable()
            if not await leadership.take_before(serving, seat.started_over, seat.announce_standby):
                return
            gc.disable()
        database = await asyncio.to_thread(Database, leadership.lease if leadership else home.database)
        stack.callback(database.close)
        key = os.environ.get("RAYPLEX_SECRET_KEY") or secret(home.secret_key)
        services = Services(
            database,
            PackageStore(home.packages, database),
            LogStore(home.logs),
            archive,
            People(database),
            Secrets(database, SecretStore(key)),
            hmac.digest(key.encode(), b"signing", "sha256"),
            os.environ.get("RAYPLEX_URL_FOR_PODS") or seat.address,
            os.environ.get("RAYPLEX_DASHBOARD_URL"),
        )
        local = NoLocalNodes if namespace else LocalBackend
        plane = ControlPlane(services, {"local": local(home.clusters, work_dir)})
        stack.push_async_callback(plane.close)
        await plane.open(seat.token(), namespace)
        stack.callback(asyncio.create_task(keep_rotating(home)).cancel)
        dashboard_port = seat.dashboard_port
        front.app = with_console(create_app(plane, dashboard_port), plane, dashboard_port)
        if leadership:
            seat.announce()
        _tune_interpreter()
        await (serving or web.serve(seat.listeners))


def _tune_interpreter() -> None:
    # A full collection over a long queue would stop the server for a large part of a second.
    gc.freeze()
    gc.set_threshold(10_000, 10, 1000)
    gc.enable()
    # The database's thread gives up the interpreter at every row, and would wait 5 ms to get it back.
    sys.setswitchinterval(0.0002)
