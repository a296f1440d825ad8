import subprocess

import pytest
from hypothesis import settings

from tests.support.deployment import Deployment
from tests.support.interpreters import interpreter_without_rayplex
from tests.support.kubernetes import Kubernetes
from tests.support.rayless import Rayless
from tests.support.workspaces import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if {"shared", "new_home"} & set(item.fixturenames):
        item.add_marker("ray")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("shared"))
    try:
        deployment.up("--nodes", "a=2,b=2", "--node-cpus", 2, "--node-resources", '{"b": {"GPU": 1, "disk": 2}}')
        yield deployment
    finally:
        deployment.rayplex("down")


@pytest.fixture
def plex(shared):
    """The one cluster that tests share: two nodes each of types a and b, all in the primary.

    Each has two CPUs. Those of type b also have a logical GPU and 2 of the resource `disk`.
    """
    yield shared
    shared.reset()


@pytest.fixture(scope="session")
def rayless(tmp_path_factory):
    """A shared server that needs no Ray. Its cluster `default` has four simulated nodes of type a."""
    with Rayless(tmp_path_factory.mktemp("rayless")) as server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A shared server that starts with no cluster."""
    started = Server(tmp_path_factory.mktemp("server")).start()
    yield started
    started.rayplex("down")
    started.crash()


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as found:
        yield found


@pytest.fixture
def objects(kubernetes):
    """Of a new namespace."""
    with kubernetes.namespace() as namespace:
        yield namespace


@pytest.fixture
def new_home(tmp_path):
    """Makes homes of a test's own, which are taken down after it."""
    made = []

    def make(**options):
        folder = tmp_path / str(len(made))
        folder.mkdir()
        made.append(Deployment(folder, **options))
        return made[-1]

    yield make
    for deployment in made:
        deployment.rayplex("down")


@pytest.fixture(scope="session")
def other_python(tmp_path_factory):
    python = interpreter_without_rayplex(tmp_path_factory.mktemp("other"))
    assert subprocess.run([python, "-c", "import rayplex"], capture_output=True).returncode != 0
    return python
