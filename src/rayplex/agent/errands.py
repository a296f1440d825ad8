"""Sends a short-lived Ray driver on one of the errands in `private/errand.py`."""

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

from rayplex.core.errors import UnavailableError

TIMEOUT_S = 55


async def start_errand(
    name: str, gcs_address: str, env: Mapping[str, str], quiet: bool = False
) -> asyncio.subprocess.Process:
    inherited = {key: value for key, value in os.environ.items() if key not in ("RAYPLEX_AGENT_TOKEN", "RAY_ADDRESS")}
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "rayplex.agent.private.errand", name, gcs_address),
        env={**inherited, **env},
        stdin=pipe,
        stdout=asyncio.subprocess.DEVNULL if quiet else pipe,
        stderr=None if quiet else pipe,
    )


async def run_errand(name: str, gcs_address: str, argument: object, env: Mapping[str, str]) -> Any:
    driver = await start_errand(name, gcs_address, env)
    try:
        answer, complaints = await asyncio.wait_for(
            driver.communicate(json.dumps(argument).encode() + b"\n"), TIMEOUT_S
        )
    except asyncio.TimeoutError:
        raise UnavailableError(f"Ray did not finish the {name} request in {TIMEOUT_S} s.") from None
    finally:
        if driver.returncode is None:
            driver.kill()
    if not answer:
        cause = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(f"The {name} request failed on the head: {cause}")
    return json.loads(answer)
