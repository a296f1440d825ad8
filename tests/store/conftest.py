from contextlib import closing

import pytest

from rayplex.store.database import Database
from rayplex.store.lease import Lease
from rayplex.store.postgres import Postgres
from tests.support.postgres import FOLDERS, PostgresServer
from tests.support.programs import require
from tests.support.relay import Relay
from tests.support.replica import Replica


@pytest.fixture(scope="session")
def postgres():
    # The tests crash its processes and not the machine, so they need not wait for the disk.
    with closing(PostgresServer(require("pg_ctl", *FOLDERS), fsync="off")) as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def relay(postgres):
    with closing(Relay(postgres.port)) as relay:
        yield relay


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    """Where an empty database is, of each kind."""
    if request.param == "sqlite":
        yield tmp_path / "rayplex.db"
    else:
        lease = Lease(Postgres(request.getfixturevalue("url")), "test")
        assert lease.try_to_take()
        yield lease
        lease.release()


@pytest.fixture
def database(place):
    with closing(Database(place)) as database:
        yield database


@pytest.fixture
def replicas(new_home):
    """Starts servers, which all have the home `replicas.home`."""
    started = []

    def start(url, **environment):
        started.append(Replica(start.home, url, **environment))
        return started[-1]

    start.home = new_home()
    yield start
    for each in started:
        each.kill()
