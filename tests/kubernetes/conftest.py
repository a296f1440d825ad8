import pytest

from rayplex.backends.kuberay.backend import PERMISSIONS, PERMISSIONS_FROM_OUTSIDE


@pytest.fixture(scope="session")
def least_kubeconfig(kubernetes):
    """With only the rights that the server asks for, so that a call which takes another fails its test."""
    if kubernetes.has_operator:
        return kubernetes.kubeconfig
    rules = []
    for what, verbs in {**PERMISSIONS, **PERMISSIONS_FROM_OUTSIDE}.items():
        resource, _, group = what.partition(".")
        rules.append({"apiGroups": [group], "resources": [resource], "verbs": verbs})
    role = {"metadata": {"name": "least"}, "rules": rules}
    kubernetes.http.post("/apis/rbac.authorization.k8s.io/v1/clusterroles", json=role).raise_for_status()
    kubernetes.kubectl("create", "clusterrolebinding", "least", "--clusterrole=least", "--serviceaccount=default:least")
    kubernetes.kubectl("create", "serviceaccount", "least")
    return kubernetes.kubeconfig_of("default", "least")


@pytest.fixture
def site(server, least_kubeconfig, objects):
    """A workspace in the namespace of `objects`."""
    with server.on_kubernetes(least_kubeconfig, objects.name) as workspace:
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
