"""What is checked when a workspace is put on Kubernetes."""

import json

import pytest

from rayplex.client import ForbiddenError
from tests.support.deployment import eventually
from tests.support.workspaces import Server


def refusal(server, *flags):
    done = server.rayplex("workspace", "create", "refused", "--backend", "kuberay", *flags, check=False)
    assert done.returncode != 0
    return done.stderr


def test_a_missing_namespace_kubeconfig_or_pod_is_named(server, kubernetes):
    assert "no namespace nowhere" in refusal(server, "--namespace", "nowhere", "--kubeconfig", kubernetes.kubeconfig)
    assert "No such file" in refusal(server, "--namespace", "a", "--kubeconfig", server.folder / "none")
    assert "needs a namespace" in refusal(server, "--kubeconfig", kubernetes.kubeconfig)
    assert "needs a kubeconfig" in refusal(server, "--namespace", "a")


@pytest.mark.parametrize(
    ("users", "cause"),
    [("[{token: hunter2", "not valid YAML"), ("[{name: a, token: hunter2}]", "Expected key user")],
)
def test_a_broken_kubeconfig_is_not_quoted(server, users, cause):
    context = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]"
    (path := server.folder / "broken").write_text(f"{context}\nusers: {users}")

    message = refusal(server, "--namespace", "a", "--kubeconfig", path)

    assert cause in message
    assert "hunter2" not in message


def test_each_missing_permission_is_named(server, kubernetes, objects):
    objects.create("serviceaccounts", {"metadata": {"name": "reader"}})
    rules = [{"apiGroups": ["", "ray.io"], "resources": ["*"], "verbs": ["get", "list", "watch", "create", "update"]}]
    objects.create("roles", {"metadata": {"name": "reader"}, "rules": rules})
    binding = {
        "subjects": [{"kind": "ServiceAccount", "name": "reader"}],
        "roleRef": {"kind": "Role", "name": "reader"},
    }
    objects.create("rolebindings", {"metadata": {"name": "reader"}, **binding})

    kubeconfig = kubernetes.kubeconfig_of(objects.name, "reader")
    message = refusal(server, "--namespace", objects.name, "--kubeconfig", kubeconfig)

    assert "patch rayclusters.ray.io, delete rayclusters.ray.io" in message
    assert message.endswith("delete secrets.\n")


@pytest.mark.usefixtures("no_operator")
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("served", False, "lacks the CRD rayservices.ray.io"),
        (
            "schema/openAPIV3Schema/properties/spec/properties/rayClusterConfig/properties/authOptions",
            {"type": "object"},
            "CRDs are older than 1.6",
        ),
    ],
)
def test_a_missing_or_old_crd_is_named(server, kubernetes, objects, field, value, cause):
    url = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rayservices.ray.io"
    versions = kubernetes.http.get(url).json()["spec"]["versions"]
    cluster = {"authOptions": {"mode": "token"}, "headGroupSpec": {"template": {}}}
    sample = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "a"}}

    def replace(path, value, works):
        step = {"op": "replace", "path": f"/spec/versions{path}", "value": value}
        kubernetes.http.patch(url, content=json.dumps([step]), headers={"content-type": "application/json-patch+json"})
        trial = f"{objects.path('rayservices')}?dryRun=All&fieldValidation=Strict"
        body = {**sample, "spec": {"rayClusterConfig": cluster}}
        eventually(lambda: kubernetes.http.post(trial, json=body).is_success == works)

    replace(f"/{[each['name'] for each in versions].index('v1')}/{field}", value, works=False)
    try:
        message = refusal(server, "--namespace", objects.name, "--kubeconfig", kubernetes.kubeconfig)
    finally:
        replace("", versions, works=True)
    assert cause in message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("nodeSelecter: {}", "did you mean nodeSelector"),
        ("tolerations: {key: gpu}", "tolerations must be a list"),
        ("gpuWorkers: {tolerations: [{kye: gpu}]}", "tolerations[0].kye"),
        ("submitter: {tolerations: [{kye: gpu}]}", "submitterPodTemplate.spec.tolerations[0].kye"),
        ("env: [{name: REDIS_USERNAME, value: a}]", "KubeRay sets the variable REDIS_USERNAME"),
        ("gcsFaultToleranceOptions: {redisAddress: a, redisPassword: {value: b}}", "needs a valueFrom"),
    ],
)
def test_wrong_pod_settings_are_refused(site, settings, cause):
    (path := site.server.folder / "pods.yaml").write_text(settings)
    before = site.client().get_workspace()

    done = site.server.rayplex("workspace", "update", site.name, "--pod-settings", path, check=False)

    assert cause in done.stderr
    assert site.client().get_workspace() == before


def test_only_a_server_admin_sets_pod_settings(site):
    admin = site.client()
    admin.create_user(site.name, {site.name: "admin"})
    theirs = site.client(token=admin.create_token(site.name).token)

    with pytest.raises(ForbiddenError):
        theirs.update_workspace(pod_settings={"serviceAccountName": "root"})


def test_a_server_in_a_pod_puts_default_on_kubernetes_and_starts_no_local_nodes(tmp_path):
    server = Server(tmp_path).start("--namespace", "ray")
    try:
        found = server.client.get_workspace()
        server.rayplex("workspace", "create", "here")
        refused = server.rayplex("cluster", "create", "a", "--workspace", "here", check=False).stderr
    finally:
        server.crash()

    assert (found.backend, found.namespace) == ("kuberay", "ray")
    assert "starts no local nodes" in refused
