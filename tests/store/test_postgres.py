"""Reaching PostgreSQL, and losing it."""

import threading
import traceback
from contextlib import closing

import pytest

from rayplex.core.audit_log import Entry
from rayplex.core.errors import InvalidError, RayplexError, UnavailableError
from rayplex.store import audit_log
from rayplex.store.database import Database
from rayplex.store.lease import Lease
from rayplex.store.postgres import Postgres
from tests.support.deployment import eventually
from tests.support.postgres import PASSWORD


def note(connection, target="noted"):
    audit_log.add(connection, [Entry("admin", None, "test", target, {})], 0)


def noted(database):
    return [each.target for each in database.transact(lambda on: audit_log.newest(on, None, None, None, 10))]


def opened(url, holder="first", losses=None):
    lease = Lease(Postgres(url), holder, (losses if losses is not None else []).append)
    eventually(lease.try_to_take)
    return closing(Database(lease))


@pytest.mark.parametrize(
    "typed",
    [
        "postgres://rayplex:{password}@127.0.0.1:{port}/postgres",
        " PostgreSQL://rayplex:{password}@localhost:{port}/postgres?sslmode=prefer&application_name=a@b\r\n",
        "postgresql+psycopg2://rayplex:pa55%40w%2Ford%3A%231@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:1,127.0.0.1:{port}/postgres?user=rayplex&password=pa55%40w%2Ford%3A%231",
    ],
)
def test_a_url_works_as_people_type_it(postgres, typed):
    with Postgres(typed.format(password=PASSWORD, port=postgres.port)).connect() as connection:
        assert connection.exec_driver_sql("SELECT current_user").scalar() == "rayplex"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("postgres://rayplex:s3@cr/et@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgres://rayplex:s3cret@127.0.0.1:1/postgres", "postgresql://127.0.0.1:1/postgres .*refused"),
        ("postgres://rayplex:s3cret@127.0.0.1/postgres?nonsense=1", "must be like"),
        ("postgres://rayplex:s3cret/postgres", "must be like"),
        ("mysql://rayplex:s3cret@127.0.0.1/postgres", "must be like"),
        ("host=127.0.0.1 password=s3cret", "must be like"),
    ],
)
def test_an_error_names_the_cause_and_never_the_password(postgres, typed, cause):
    with pytest.raises(RayplexError, match=cause) as raised:
        Postgres(typed.format(port=postgres.port)).connect()
    assert "s3" not in "".join(traceback.format_exception(raised.value))


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    with pytest.raises(InvalidError, match="has the encoding LATIN1"):
        Postgres(postgres.new_database("TEMPLATE template0 ENCODING LATIN1")).connect()


def test_a_transaction_that_a_crash_of_the_database_cuts_off_is_stored_once(postgres, url):
    crashes = [lambda: (postgres.stop("immediate"), postgres.start())]

    def interrupted(connection):
        note(connection, "second")
        if crashes:
            crashes.pop()()
        note(connection, "third")

    with opened(url) as database:
        database.transact(note)
        database.transact(interrupted)
        assert noted(database) == ["third", "second", "noted"]


def test_a_commit_with_no_answer_gives_up_the_lease(url, relay):
    with opened(relay.through(url), losses=(losses := [])) as database:
        relay.hang_up_after = b"COMMIT"
        for _ in range(2):
            with pytest.raises(UnavailableError, match="no longer the active one"):
                database.transact(note)
    assert "during a commit" in losses[0]
    with opened(url) as database:
        assert noted(database) == ["noted"]


def test_a_deposed_holder_cannot_finish_its_transaction_or_begin_another(url, monkeypatch):
    monkeypatch.setattr("rayplex.store.lease.TERM_S", 0.5)

    def overtaken(connection):
        note(connection, "by the first")
        with opened(url, "second") as second:
            second.transact(note)
        note(connection, "by the first")

    with opened(url) as first, pytest.raises(UnavailableError, match="another server has taken over"):
        first.transact(overtaken)
    with opened(url, "second") as second:
        assert noted(second) == ["noted"]


def test_of_servers_that_start_together_one_gets_the_lease(url):
    barrier, results = threading.Barrier(6), []

    def start(lease):
        barrier.wait()
        results.append(lease.try_to_take())

    threads = [threading.Thread(target=start, args=[Lease(Postgres(url), str(each))]) for each in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(results) == [False] * 5 + [True]
