import pytest

from tests.support.rayless import Rayless
from tests.tenancy.site import Site


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with Rayless(tmp_path_factory.mktemp("routes")) as server:
        yield Site(server)
