"""How a RayJob's job is submitted and its log read, on the dashboard of a real local Ray."""

import asyncio
import contextlib

from rayplex.control.head_link import HeadLink
from rayplex.core.clusters import AgentAddress
from rayplex.core.errors import RayplexError

ADDRESS = "import ray; print('AT', ray.init().dashboard_url)"


def test_the_log_is_read_whole_from_any_offset_while_the_job_runs_and_after(plex):
    output = plex.shell("python", "-c", ADDRESS, **plex.behind_rayplex).stdout
    address = AgentAddress(f"http://{output.rpartition('AT ')[2].strip()}", plex.behind_rayplex["RAY_AUTH_TOKEN"])

    async def read():
        head, followed = HeadLink(address), b""
        try:
            assert [chunk async for chunk in head.log("unknown", 0, follow=False)] == []
            await head.submit({"submission_id": "direct", "entrypoint": "seq 50000; sleep 600"})
            while (await head.job("direct"))["status"] != "RUNNING":
                await asyncio.sleep(0.05)
            while not followed.endswith(b"\n50000\n"):
                with contextlib.suppress(RayplexError):
                    async for chunk in head.log("direct", len(followed), follow=True):
                        if (followed := followed + chunk).endswith(b"\n50000\n"):
                            break
            return followed, b"".join([chunk async for chunk in head.log("direct", 100_000, follow=False)])
        finally:
            await head.stop("direct")
            while (await head.job("direct"))["status"] == "RUNNING":
                await asyncio.sleep(0.05)
            await head.close()

    followed, rest = asyncio.run(read())

    assert followed.endswith("".join(f"{number}\n" for number in range(1, 50_001)).encode())
    assert rest == followed[100_000:]
