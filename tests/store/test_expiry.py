"""Retention, on both databases."""

import asyncio
import json
from dataclasses import replace

import pytest
from sqlalchemy import select

from rayplex.control.clock import now_ms
from rayplex.control.expiry import Expiry
from rayplex.control.packages import Packages
from rayplex.control.services import Services
from rayplex.core.access import User
from rayplex.core.audit_log import Entry
from rayplex.core.metering import DAY_MS, Account, Amounts
from rayplex.core.runs import Phase
from rayplex.core.scheduling.outcome import Event, Move, Outcome
from rayplex.core.tree import primary_cluster
from rayplex.store import audit_log, clusters, expiry, schedules, schema, tasks, usage
from rayplex.store.archive import Archive
from rayplex.store.database import put_row
from rayplex.store.logs import LogStore
from rayplex.store.packages import PackageStore
from tests.support import records
from tests.support.records import CLUSTER, TASK, ended

OLD, LATELY = now_ms() - 500 * DAY_MS, now_ms() - DAY_MS


def job(number, submitted_ms):
    return replace(records.job(number), submitted_ns=submitted_ms * 10**6 + number)


def run(number, ended_ms=OLD, task="nightly"):
    phase = Phase.COMPLETE if ended_ms else Phase.RUNNING
    return records.run(number, task, created_ms=OLD, ended_ms=ended_ms, phase=phase)


def fill(connection):
    records.begin(connection)
    unfinished = run(4, None)
    jobs = [ended(job(number, OLD - 9), OLD) for number in (1, 2, 3)]
    jobs += [ended(job(4, OLD + 5), LATELY), job(5, OLD + 5)]
    jobs.append(ended(replace(job(6, OLD + 5), submission_id=unfinished.submission_id), OLD + 6))
    events = [Event(OLD, "p", None, uid, what) for uid, what in ((None, "old"), ("00000005", "of a queued job"))]
    moves = [Move(OLD + at, "n", "a", holder, "") for at, holder in enumerate(("gone", *"abcd", "needed", "current"))]
    outcome = Outcome(moves=[moves[0], moves[1]._replace(holder="needed"), moves[-1]], events=events)
    outcome.jobs, outcome.new_jobs = {each.uid: each for each in jobs}, {each.uid: each.uid for each in jobs}
    outcome.events.append(Event(LATELY, "p", None, None, "recent"))
    schedules.write(connection, "c1", outcome, OLD)
    for at_ms, target in ((OLD, "old"), (LATELY, "recent")):
        audit_log.add(connection, [Entry("admin", None, "test", target, {})], at_ms)
    for task in (TASK, replace(TASK, name="rare")):
        tasks.put(connection, task)
    for each in (run(1), run(2), run(3, LATELY), unfinished, run(5, LATELY), run(1, task="rare")):
        tasks.put_run(connection, each)
    clusters.add(connection, replace(CLUSTER, uid="owned", name="owned", run_uid="nightly2"), primary_cluster(1))
    clusters.add(connection, replace(CLUSTER, uid="gone", name="gone"), primary_cluster(1))
    usage.add(connection, "gone", {(OLD, Account("p", "admin", "a")): Amounts(7)}, OLD)
    clusters.remove(connection, "gone", OLD)
    for name, used_ms in (("old", OLD), ("recent", LATELY)):
        put_row(connection, schema.package, {"workspace": "default", "name": name, "sha256": name, "used_ms": used_ms})


FILES = ["archive/clusters/gone.json", "archive/runs/nightly1/1.log", "archive/runs/nightly3/1.log"]
FILES += ["logs/00000001.log", "logs/00000004.log", "packages/old", "packages/recent"]


@pytest.fixture
def sweep(database, tmp_path, monkeypatch):
    """Changes the settings, removes what is then due, and returns the files that are left."""
    monkeypatch.setattr(expiry, "BATCH", 2)
    database.transact(fill)
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    stores = PackageStore(tmp_path / "packages", database), LogStore(tmp_path / "logs")
    services = Services(database, *stores, Archive(str(tmp_path / "archive")), None, None, b"", "", None)

    async def remove(changes):
        subject = Expiry(services, Packages(services, None))
        await database.run(expiry.put_retention, (await subject.change(User("admin", True), changes, True))[0])
        await subject.remove_what_is_due()
        return [name for name in FILES if (tmp_path / name).exists()]

    return lambda **changes: asyncio.run(remove(changes))


def values(database, column):
    return sorted(database.transact(lambda connection: connection.scalars(select(column)).all()))


def test_by_default_old_history_goes_and_whatever_is_still_needed_stays(database, sweep):
    assert sweep() == ["archive/runs/nightly3/1.log", "logs/00000004.log", "packages/recent"]

    assert values(database, schema.job.c.uid) == ["00000004", "00000005", "00000006"]
    assert values(database, schema.run.c.uid) == ["nightly2", "nightly3", "nightly4", "nightly5", "rare1"]
    assert values(database, schema.event.c.message) == ["of a queued job", "recent"]
    assert values(database, schema.holding.c.holder) == ["current", "needed"]
    assert values(database, schema.audit_log.c.target) == ["recent"]
    assert values(database, schema.usage.c.node_held) == [7]
    assert "gone" in database.transact(lambda connection: clusters.prices_by_uid(connection, "default"))


def test_what_is_kept_for_ever_stays(database, sweep):
    assert sweep(jobs=None, runs=None, events=None, audit_log=None, packages=None) == FILES
    assert [len(values(database, each)) for each in (schema.job.c.uid, schema.event.c.id)] == [6, 3]


def test_the_command_refuses_bad_days_and_sets_good_ones(rayless):
    for days, cause in (("0", "days for jobs"), ("3 weeks", "neither a number of days")):
        assert cause in rayless.rayplex("retention", "set", "--jobs", days, check=False).stderr
    rayless.rayplex("retention", "set", "--jobs", "30d", "--audit-log", "Forever")
    shown = json.loads(rayless.rayplex("retention", "get", "--format", "json").stdout)
    days = {each["kind"]: each["days"] for each in shown}
    assert days == {"jobs": 30, "runs": 90, "events": 90, "audit_log": None, "packages": 7}
