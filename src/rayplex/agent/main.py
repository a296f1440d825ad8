"""Connects the agent to Ray and serves it."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections.abc import Callable

from rayplex.agent.checks import require_ray, require_reachable
from rayplex.core.errors import ConflictError, UnavailableError
from rayplex.core.ray_versions import check_ray_version
from rayplex.files import allow_many_open_files

DASHBOARD_TIMEOUT_S = 60


def run(
    gcs_address: str, token: str, host: str, port: int, tls: ssl.SSLContext | None, on_ready: Callable[[str], None]
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    allow_many_open_files()
    require_ray()
    require_reachable(gcs_address)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_serve(gcs_address, token, host, port, tls, on_ready))


async def _serve(
    gcs_address: str, token: str, host: str, port: int, tls: ssl.SSLContext | None, on_ready: Callable[[str], None]
) -> None:
    from aiohttp import web

    from rayplex.agent.app import AgentApi
    from rayplex.agent.dashboard import Dashboard
    from rayplex.agent.private.cluster import VERSION, RayCluster
    from rayplex.agent.private.rpc import Rpc

    rpc = Rpc(gcs_address)
    ray = RayCluster(rpc)
    if (running := await ray.version()) != VERSION:
        check_ray_version(running)
        raise ConflictError(
            f"The cluster runs Ray {running}, and this environment has {VERSION}. They must be the same."
        )
    # A head that has only just started may still be loading its dashboard.
    deadline = time.monotonic() + DASHBOARD_TIMEOUT_S
    while not (dashboard_address := await ray.dashboard_address()) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    if not dashboard_address:
        raise UnavailableError(
            "The head runs no dashboard, which Ray's Jobs API is part of. Start it with ray[default]."
        )
    dashboard = Dashboard(dashboard_address)
    api = AgentApi(token, rpc, ray, dashboard)
    runner = web.AppRunner(api.application(), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls, backlog=4096).start()
        on_ready(f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}")
        await api.watch.run()
    finally:
        await dashboard.close()
