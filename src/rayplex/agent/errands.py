"""Sends a short-lived Ray driver on one of the errands in `private/errand.py`."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Mapping
from typing import Any

from rayplex.core.errors import UnavailableError

TIMEOUT_S = 55

logger = logging.getLogger(__name__)


async def start_errand(
    name: str, gcs_address: str, env: Mapping[str, str], quiet: bool = False
) -> asyncio.subprocess.Process:
    inherited = {key: value for key, value in os.environ.items() if key not in ("RAYPLEX_AGENT_TOKEN", "RAY_ADDRESS")}
    pipe = asyncio.subprocess.PIPE
    try:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "rayplex.agent.private.errand", name, gcs_address),
            env={**inherited, **env},
            stdin=pipe,
            stdout=asyncio.subprocess.DEVNULL if quiet else pipe,
            stderr=None if quiet else pipe,
        )
    except OSError as error:
        raise UnavailableError(f"The agent could not start a process for the {name} request: {error}") from error


async def run_errand(name: str, gcs_address: str, argument: object, env: Mapping[str, str]) -> Any:
    driver = await start_errand(name, gcs_address, env)
    overdue = asyncio.get_running_loop().call_later(TIMEOUT_S, driver.kill)
    try:
        answer, complaints = await driver.communicate(json.dumps(argument).encode() + b"\n")
    finally:
        overdue.cancel()
        if driver.returncode is None:
            driver.kill()
    if answer:
        return json.loads(answer)
    output = complaints.decode(errors="replace").strip()
    logger.warning("The %s errand failed:\n%s", name, output)
    if overdue.when() <= asyncio.get_running_loop().time():
        raise UnavailableError(f"Ray did not finish the {name} request in {TIMEOUT_S} s; see the agent's log.")
    raise UnavailableError(f"The {name} request failed on the head: {output.splitlines()[-1] if output else ''}")
