"""Stands by until this server has the lease, keeps it, and steps down before any other server can take it."""

import asyncio
import contextlib
import logging
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from rayplex.core.errors import UnavailableError
from rayplex.store.lease import TERM_S, Lease
from rayplex.store.postgres import Postgres

POLL_S, RENEW_S = 0.2, 0.5
ACT_FOR_S = TERM_S - 0.5
"""After each renewal. The rest of the term is for requests that are already on their way to an agent or a backend."""

logger = logging.getLogger(__name__)


class Leadership:
    """The deadline is a timer of the kernel's, so a server that was frozen gets its signal before it does anything."""

    def __init__(self, postgres: Postgres, name: str, step_down: Callable[[str], object]) -> None:
        """`step_down` is given the reason. It interrupts the main thread anywhere, and must not return."""
        self.lease = Lease(postgres, name, self._lose)
        self.reaches_database = True
        self._why = f"the lease could not be renewed for {ACT_FOR_S:g} s"
        self._taken: Future[None] = Future()
        self._ending = threading.Event()
        self._thread: threading.Thread | None = None
        self._patient = False
        signal.signal(signal.SIGALRM, lambda *_: step_down(self._why))

    async def take_before(self, end: Awaitable[None], patient: bool, on_waiting: Callable[[], object]) -> bool:
        """Unless it is `patient`, a database that cannot be reached at the first try is an error."""
        self._patient = patient
        self._taken.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._run, args=[on_waiting], name="lease", daemon=True)
        self._thread.start()
        taken, ended = asyncio.wrap_future(self._taken), asyncio.ensure_future(end)
        await asyncio.wait([taken, ended], return_when=asyncio.FIRST_COMPLETED)
        await (ended if ended.done() else taken)
        return not ended.done()

    def resign(self) -> None:
        """Call this when the server has stopped acting."""
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        self._ending.set()
        if self._thread:
            self._thread.join(1)

    def _run(self, on_waiting: Callable[[], object]) -> None:
        try:
            if not (taken := self._try_to_take()):
                on_waiting()
            while not taken:
                if self._ending.wait(POLL_S):
                    return
                taken = self._try_to_take()
        except Exception as error:
            self._taken.set_exception(error)
            return
        self._taken.set_result(None)
        while not self._ending.wait(RENEW_S):
            with contextlib.suppress(UnavailableError):
                began = time.monotonic()
                self.lease.renew()
                _act_until(began + ACT_FOR_S)
        self.lease.release()

    def _try_to_take(self) -> bool:
        began = time.monotonic()
        try:
            taken = self.lease.try_to_take()
        except UnavailableError as error:
            if not self._patient:
                raise
            if self.reaches_database:
                logger.warning("%s", error)
            self.reaches_database = False
            return False
        self._patient = self.reaches_database = True
        if taken:
            _act_until(began + ACT_FOR_S)
        return taken

    def _lose(self, why: str) -> None:
        self._why = why
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)


def _act_until(deadline: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-6))
