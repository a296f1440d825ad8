"""`python -m rayplex.agent GCS_ADDRESS INFO_FILE`, with its token in `RAYPLEX_AGENT_TOKEN`."""

import asyncio
import logging
import os
import sys
from pathlib import Path

from aiohttp import web

from rayplex.agent.app import AgentApi
from rayplex.agent.dashboard import Dashboard
from rayplex.agent.private.cluster import RayCluster
from rayplex.files import write_json


async def serve(gcs_address: str, token: str, info_file: Path) -> None:
    ray = RayCluster(gcs_address)
    dashboard = Dashboard(await ray.dashboard_address())
    api = AgentApi(token, ray, dashboard)
    runner = web.AppRunner(api.application(), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host, port = runner.addresses[0]
        write_json(info_file, {"address": f"http://{host}:{port}"})
        await api.watch.run()
    finally:
        await dashboard.close()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(serve(sys.argv[1], os.environ["RAYPLEX_AGENT_TOKEN"], Path(sys.argv[2])))
