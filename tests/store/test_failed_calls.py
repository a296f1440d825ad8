"""Whichever call to the database fails, the server goes on with exactly what a new one would load."""

import asyncio
import contextlib
import itertools

import pytest

from rayplex.backends.attached import AttachedBackend
from rayplex.control import desk, service_usage
from rayplex.control.people import People
from rayplex.control.plane import ControlPlane
from rayplex.control.services import Services
from rayplex.core.access import Role, User
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.errors import UnavailableError
from rayplex.core.metering import Amounts
from rayplex.core.serving import Service
from rayplex.store import audit_log
from rayplex.store.database import Database

ADMIN = User("admin", True)
SPEC = ClusterSpec([WorkerGroup("a", 1, 1, {})])
CHANGES = {
    "create a cluster": lambda plane: plane.cluster_admin.create(ADMIN, "default", "new", SPEC),
    "take a role away": lambda plane: plane.people.set_role(ADMIN, "ann", "team", None),
    "issue a token": lambda plane: plane.people.issue(ADMIN, "ann", ""),
    "delete a workspace": lambda plane: plane.workspaces.remove(ADMIN, "team"),
}


class Failing(Database):
    def __init__(self, place):
        super().__init__(place)
        self.errors = iter(())
        """For each coming call, what it raises, or None."""

    async def run(self, *arguments):
        if error := next(self.errors, None):
            raise error
        return await super().run(*arguments)


@contextlib.asynccontextmanager
async def opened(path):
    with contextlib.closing(Failing(path)) as database:
        services = Services(database, None, None, None, People(database), None, b"", "", None)
        plane = ControlPlane(services, {"local": AttachedBackend()})
        await plane.open("token", None)
        try:
            yield plane, database
        finally:
            database.errors = iter(())
            await plane.close()


def known_to(plane):
    return (
        [each.record.uid for each in plane.clusters.all()],
        plane.workspaces.visible(ADMIN),
        plane.people.users(ADMIN),
        {each.id for each in plane.people.tokens(ADMIN)},
    )


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_made_in_memory_exactly_when_it_is_on_disk(tmp_path, change):
    async def is_refused(failing_call):
        refused = False
        async with opened(path := tmp_path / f"{failing_call}.db") as (plane, database):
            await plane.workspaces.create(ADMIN, "team", {})
            await plane.people.add(ADMIN, User("ann", roles={"team": Role.MEMBER}))
            database.errors = iter([*[None] * failing_call, UnavailableError("The disk is full.")])
            try:
                await CHANGES[change](plane)
            except UnavailableError:
                refused = True
            in_memory = known_to(plane)
        async with opened(path) as (plane, _):
            assert in_memory == known_to(plane)
        return refused

    assert next(each for each in itertools.count() if not asyncio.run(is_refused(each))) > 0


def test_a_decision_is_kept_until_it_has_been_written_whatever_the_error(tmp_path, monkeypatch):
    monkeypatch.setattr(desk, "RETRY_S", 0)

    async def run():
        async with opened(tmp_path / "rayplex.db") as (plane, database):
            cluster = await plane.cluster_admin.create(ADMIN, "default", "new", SPEC)
            await cluster.desk.stored()
            database.errors = iter([MemoryError("no room")])
            with pytest.raises(UnavailableError, match="no room"):
                await cluster.desk.stored(ADMIN.did("kept", None, "it"))
            await cluster.desk.changed.wait(30)
            return await database.run(audit_log.newest, None, None, None, 10)

    assert "kept" in [each.action for each in asyncio.run(run())]


def test_a_services_usage_is_kept_until_it_can_be_stored(tmp_path, monkeypatch):
    service = Service("uid", "default", "api", "api", None, SPEC, "main:app", "/", "admin", 0, [])
    clock = iter([0, *[5000] * 20])
    monkeypatch.setattr(service_usage, "now_ms", lambda: next(clock))

    async def scenario():
        async with opened(tmp_path / "db") as (_, database):
            meter = service_usage.ServiceUsage(database)
            meter.note(service, {"pod": ("a", Amounts(1))})
            database.errors = iter([UnavailableError("The disk is full.")])
            with pytest.raises(UnavailableError):
                await meter.store(service)
            await meter.store(service)
            return await database.run(lambda on: on.exec_driver_sql("SELECT sum(node_held) FROM usage").scalar())

    assert asyncio.run(scenario()) == 5
