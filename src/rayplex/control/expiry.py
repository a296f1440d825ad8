"""Sets for how long history is kept, and removes what is older."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping

from sqlalchemy import Connection

from rayplex.control import diagnostics
from rayplex.control.clock import now_ms
from rayplex.control.packages import Packages
from rayplex.control.recording import record
from rayplex.control.run_driver import log_folder
from rayplex.control.services import Services
from rayplex.core.access import User
from rayplex.core.retention import Retention
from rayplex.store import expiry

FIRST_AFTER_S, EVERY_S = 600, 3600


class Expiry:
    def __init__(self, services: Services, packages: Packages) -> None:
        self._services = services
        self._database = services.database
        self._packages = packages
        self._changed = asyncio.Event()
        self._changing = asyncio.Lock()

    async def change(
        self, user: User, changes: Mapping[str, int | None], dry_run: bool
    ) -> tuple[Retention, dict[str, int]]:
        """Returns the new settings, and how much of each kind is due under them."""
        user.require_server_admin()
        async with self._changing:
            new = (await self._database.run(expiry.retention)).amended(changes)
            due = await self._database.run(expiry.count_due, new.cutoffs(now_ms()))
            if changes and not dry_run:
                await record(
                    self._database, user.did("retention.set", None, "server", **changes), expiry.put_retention, new
                )
                self._changed.set()
        return new, due

    async def run(self) -> None:
        pause_s = FIRST_AFTER_S
        while True:
            alarm = asyncio.get_running_loop().call_later(pause_s, self._changed.set)
            try:
                await self._changed.wait()
            finally:
                alarm.cancel()
            self._changed.clear()
            await self.remove_what_is_due()
            pause_s = EVERY_S

    async def remove_what_is_due(self) -> None:
        """The archive comes last, since it can be out of reach."""
        cutoffs = (await self._database.run(expiry.retention)).cutoffs(now_ms())
        await self._packages.collect()
        await self._with_files(cutoffs.get("jobs"), expiry.due_jobs, self._remove_job_log, expiry.remove_jobs)
        for kind, remove in (
            ("jobs", expiry.remove_holdings),
            ("events", expiry.remove_events),
            ("audit_log", expiry.remove_audit_entries),
        ):
            while kind in cutoffs and not self._changed.is_set():
                if await self._database.run(remove, cutoffs[kind]) == 0:
                    break
        await self._with_files(cutoffs.get("runs"), expiry.due_runs, self._remove_run_logs, expiry.remove_runs)
        await self._with_files(
            cutoffs.get("events"), expiry.due_diagnostics, self._remove_diagnostics, expiry.forget_diagnostics
        )

    async def _with_files(
        self,
        before_ms: int | None,
        find: Callable[[Connection, int], list[str]],
        remove_files: Callable[[str], Awaitable[None]],
        remove_rows: Callable[[Connection, Collection[str]], None],
    ) -> None:
        """Files go first, so that a crash leaves none that no row names. A change of the settings ends this early."""
        while before_ms is not None and not self._changed.is_set():
            if not (uids := await self._database.run(find, before_ms)):
                return
            for uid in uids:
                await remove_files(uid)
            await self._database.run(remove_rows, uids)

    async def _remove_job_log(self, uid: str) -> None:
        await asyncio.to_thread(self._services.logs.remove, uid)

    async def _remove_run_logs(self, uid: str) -> None:
        await self._services.archive.remove(log_folder(uid))

    async def _remove_diagnostics(self, uid: str) -> None:
        await diagnostics.remove(self._services, uid)
