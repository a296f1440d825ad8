import pytest


@pytest.fixture
def site(server, kubernetes, objects):
    """A workspace in the namespace of `objects`."""
    with server.on_kubernetes(kubernetes.kubeconfig, objects.name) as workspace:
        yield workspace


@pytest.fixture
def no_operator(kubernetes):
    """For a test that writes statuses itself."""
    if kubernetes.has_operator:
        pytest.skip("the test plays the operator, and a real one would write over its statuses")


@pytest.fixture
def operator(kubernetes):
    if not kubernetes.has_operator:
        pytest.skip("it needs KubeRay's operator and real pods; see RAYPLEX_TEST_KUBECONFIG")
