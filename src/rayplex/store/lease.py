"""Decides which of the servers on one PostgreSQL database is the active one, and keeps the others from writing.

The active server counts up a row's `beat`. Another may take the row once it has seen the count stand still for TERM_S,
so no two clocks have to agree. A session's lock alone would not do: a frozen server keeps it, and one that is cut off
loses it without knowing.

Writing takes an advisory lock as well. A new holder ends the session that has that lock before it reads anything, so
whatever a deposed server was in the middle of is rolled back.
"""

import contextlib
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from rayplex.core.errors import UnavailableError
from rayplex.store import formats
from rayplex.store.postgres import Postgres

TERM_S = 5.0
TABLE = "rayplex_lease"

# It is needed before any migration may run, and servers of different releases share it, so it never changes.
_CREATE = f"""DO $$ BEGIN
    IF to_regclass('{TABLE}') IS NULL THEN
        CREATE TABLE {TABLE} (id integer PRIMARY KEY, holder text, beat bigint NOT NULL);
        INSERT INTO {TABLE} VALUES (1, NULL, 0);
    END IF;
EXCEPTION WHEN unique_violation OR duplicate_table OR duplicate_object THEN
    -- Another server started at the same moment.
END $$"""
_KEY = f"'{TABLE}'::regclass::oid"
_END_WRITER = text(f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks, {TABLE}
    WHERE holder = :me AND locktype = 'advisory' AND granted AND classid = 0 AND objid = {_KEY} AND objsubid = 1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())""")
_TRY_LOCK = text(f"SELECT pg_try_advisory_lock({_KEY}::bigint)")
_STATE = text(f"SELECT holder, beat FROM {TABLE}")

_T = TypeVar("_T")


class Lease:
    def __init__(self, postgres: Postgres, holder: str, on_loss: Callable[[str], object] = lambda why: None) -> None:
        """`holder` is a name that no other process has."""
        self.postgres = postgres
        self._holder = holder
        self._on_loss = on_loss
        self._loss: str | None = None
        self._connection: Connection | None = None
        self._seen: tuple[int, float] | None = None

    def try_to_take(self) -> bool:
        if self._seen is None:
            self._use(formats.require_known)
            self._execute(_CREATE)
        holder, beat = self._use(lambda on: on.execute(_STATE).one())
        if self._seen is None or self._seen[0] != beat:
            self._seen = beat, time.monotonic()
        if holder not in (None, self._holder) and time.monotonic() < self._seen[1] + TERM_S:
            return False
        # The last holder may have been a newer release.
        self._use(formats.require_known)
        taking = f"UPDATE {TABLE} SET holder = :me, beat = beat + 1 WHERE beat = :beat"
        return bool(self._execute(taking, beat=beat))

    def renew(self) -> None:
        """If this returns, nobody else takes the lease for TERM_S from when it was called."""
        if not self._execute(f"UPDATE {TABLE} SET beat = beat + 1 WHERE holder = :me"):
            self.lose("another server has taken over")

    def release(self) -> None:
        """Spares the next server the wait."""
        with contextlib.suppress(UnavailableError):
            self._execute(f"UPDATE {TABLE} SET holder = NULL, beat = beat + 1 WHERE holder = :me")
        self._disconnect()

    def lose(self, why: str) -> NoReturn:
        self._loss = why
        self._on_loss(why)
        raise UnavailableError(f"This server is no longer the active one: {why}.")

    def connect(self) -> Connection:
        """The one connection that may write. This waits out a restart of the database."""
        give_up_at = time.monotonic() + TERM_S
        while self._loss is None:
            try:
                if connection := self._claim():
                    return connection
            except UnavailableError:
                if time.monotonic() > give_up_at:
                    raise
            time.sleep(0.05)
        return self.lose(self._loss)

    def _claim(self) -> Connection | None:
        with contextlib.ExitStack() as unless_claimed:
            connection = unless_claimed.enter_context(self.postgres.connect())
            try:
                with connection.begin():
                    connection.execute(_END_WRITER, {"me": self._holder})
                    locked = connection.scalar(_TRY_LOCK)
                # Only with the lock in hand does this hold for as long as the session does.
                with connection.begin():
                    if connection.execute(_STATE).one().holder != self._holder:
                        self._loss = "another server has taken over"
            except DBAPIError as error:
                raise self.postgres.unavailable(error) from None
            if self._loss or not locked:
                return None
            unless_claimed.pop_all()
            return connection

    def _execute(self, statement: str, **values: object) -> int:
        """Returns how many rows it changed."""
        return self._use(lambda on: on.execute(text(statement), {"me": self._holder, **values}).rowcount)

    def _use(self, action: Callable[[Connection], _T]) -> _T:
        """Each statement commits by itself, so that a server that freezes holds no lock on the row."""
        try:
            if self._connection is None:
                self._connection = self.postgres.connect().execution_options(isolation_level="AUTOCOMMIT")
            return action(self._connection)
        except DBAPIError as error:
            self._disconnect()
            raise self.postgres.unavailable(error) from None

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.invalidate()
            self._connection.close()
            self._connection = None
