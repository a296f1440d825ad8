"""The Helm chart, as Helm renders it and a real API server takes it."""

import subprocess
from pathlib import Path

import pytest
import yaml

from rayplex import __version__
from rayplex.backends.kuberay.backend import PERMISSIONS
from tests.support.kubernetes import tool

CHART = Path(__file__).parents[2] / "deploy" / "chart"
EVERYTHING = (
    "replicas=2,database.existingSecret=database,tls.secretName=tls,persistence.accessMode=ReadWriteMany,"
    "ingress.host=a.example.com,ingress.dashboardHost=b.example.com,ingress.tlsSecretName=tls,env[0].name=A"
)


def render(namespace, values):
    command = [tool("helm"), "template", "rayplex", CHART, "--namespace", namespace]
    return subprocess.run([*command, "--set", f"image.repository=rayplex,{values}"], capture_output=True, text=True)


def objects_in(namespace, values):
    return {each["kind"]: each for each in yaml.safe_load_all(render(namespace, values).stdout)}


@pytest.mark.parametrize("values", ["replicas=1", EVERYTHING])
def test_kubernetes_takes_it_under_the_restricted_pod_security_standard(kubernetes, objects, values):
    with kubernetes.namespace() as own:
        kubernetes.kubectl("label", "namespace", own.name, "pod-security.kubernetes.io/warn=restricted")
        manifests = render(own.name, f"namespaces={{{objects.name}}},{values}").stdout

        made = kubernetes.kubectl("create", "--dry-run=server", "--warnings-as-errors", "--filename=-", stdin=manifests)

    assert "deployment.apps/rayplex created" in made


def test_its_role_is_exactly_what_the_server_asks_for():
    granted = {
        ".".join(filter(None, (resource, *rule["apiGroups"]))): tuple(rule["verbs"])
        for rule in objects_in("rayplex", "replicas=1")["Role"]["rules"]
        for resource in rule["resources"]
    }
    assert granted == PERMISSIONS


def test_a_namespace_whose_name_yaml_would_take_for_a_number_stays_text():
    binding = objects_in("2027", "namespaces={42}")["RoleBinding"]
    assert (binding["metadata"]["namespace"], binding["subjects"][0]["namespace"]) == ("42", "2027")


def test_its_image_is_of_this_release():
    (server,) = objects_in("rayplex", "replicas=1")["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert server["image"] == f"rayplex:{__version__}"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("replicas=2", "needs database.existingSecret"),
        ("namespaces={rayplex}", "Install the server outside"),
        ("ingress.host=a.example.com", "dashboardHost must be a second host"),
    ],
)
def test_unsafe_values_are_refused(values, cause):
    assert cause in render("rayplex", values).stderr
