"""A cluster on other machines: the server, the head and each worker are in network namespaces of their own."""

import json
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from rayplex.core.names import PRIMARY
from tests.support.deployment import BIN, Deployment, clean_environment, eventually
from tests.support.hosts import Network, require_namespaces

pytestmark = pytest.mark.ray

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = ["--object-store-memory", 10**8]
CONNECT = "import ray; ray.init(namespace='old', log_to_driver=False); "
OCCUPY = """{connect}
class Squatter:
    pass
pinned = {{'ray.io/node-group': 'fast'}}
actor = ray.remote(Squatter).options(name="s", lifetime="detached", num_cpus=0, label_selector=pinned).remote()
ray.get(actor.__ray_ready__.remote())
"""


@pytest.fixture
def network(tmp_path):
    require_namespaces()
    with tempfile.TemporaryDirectory(dir="/tmp") as short, closing(Network(tmp_path)) as made:
        made.short_folder = short
        yield made


def make_certificate(folder, *addresses):
    names = ",".join(f"IP:{address}" for address in addresses)
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=test"]
    files = ["-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
    subprocess.run([*request, "-addext", f"subjectAltName={names}", *files], check=True, capture_output=True)
    return ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]


@pytest.mark.parametrize("head_started_by", ["rayplex", "ray"])
def test_attach_use_and_detach(network, tmp_path, other_python, head_started_by):
    server, head, typed, plain = (network.add_host() for _ in range(4))
    gcs, tls = f"{head.address}:6379", make_certificate(tmp_path, server.address, head.address)
    # With these, a stock head neither asks which cloud it is in nor reports its use.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
    on_nodes = {**clean_environment(), **quiet, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "ray-secret"}
    on_nodes["PATH"] = f"{other_python.parent}:{on_nodes['PATH']}"

    def start_ours(host, *arguments):
        command = [BIN / "rayplex", "node", "start", "--node-ip-address", host.address, *SMALL, *arguments]
        network.start(host, command, on_nodes, "is in the cluster")

    def start_stock(host, *arguments):
        command = [other_python, "-m", "ray.scripts.scripts", "start", "--block", "--node-ip-address", host.address]
        folder = ["--temp-dir", f"{network.short_folder}/{host.address[-1]}"]
        network.start(host, [*command, *SMALL, *folder, "--num-cpus", 1, *arguments], on_nodes, "Ray runtime started")

    def behind_rayplex(source):
        command = [*head.enter, BIN / "python", "-c", source]
        return subprocess.run(
            command, env={**on_nodes, "RAY_ADDRESS": gcs}, check=True, capture_output=True, text=True
        ).stdout

    (start_ours if head_started_by == "rayplex" else start_stock)(head, "--head")
    start_ours(typed, "--address", gcs, "--type", "fast", "--cpus", 2)
    start_stock(plain, "--address", gcs)
    behind_rayplex(OCCUPY.format(connect=CONNECT))
    agent = [
        BIN / "rayplex",
        "agent",
        "--ray-address",
        gcs,
        "--host",
        head.address,
        "--token-file",
        "agent-token",
        *tls,
    ]
    network.start(head, agent, on_nodes, "The agent is listening")
    home = Deployment(tmp_path)
    home.enter = server.enter
    network.start(
        server,
        [BIN / "rayplex", "server", "--host", server.address, "--port", 8443, *tls],
        home.environment,
        "is serving",
    )
    attach = ["cluster", "attach", "lab", "--agent", f"https://{head.address}:8266", "--token-file", "agent-token"]

    assert "CERTIFICATE_VERIFY_FAILED" in home.rayplex(*attach, check=False).stderr
    attach += ["--ca-file", "cert.pem"]
    survey = home.rayplex(*attach, "--dry-run", "--format", "json")
    nodes = {node["address"]: node for node in json.loads(survey.stdout)}
    assert [(nodes[each.address]["type"], nodes[each.address]["busy"]) for each in (typed, plain)] == [
        ("fast", True),
        ("cpu1", False),
    ]
    assert (f"{plain.address}) lacks the rayplex package" in survey.stderr, typed.address in survey.stderr) == (
        True,
        False,
    )
    assert home.rayplex("cluster", "list").stdout == "No clusters\n"
    home.rayplex(*attach)

    # From here on, as a user on another host.
    variables = json.loads(home.rayplex("env", "--cluster", "lab", "--format", "json").stdout)
    user = Deployment(tmp_path, **variables, RAYPLEX_HOME=str(tmp_path / "elsewhere"))
    user.enter = typed.enter

    def rayplex(group, command, *arguments, **options):
        return user.rayplex(group, command, "--verify", "cert.pem", *arguments, **options)

    def replica_sets():
        return {
            row["virtual_cluster_id"]: row["replica_sets"]
            for row in json.loads(rayplex("vcluster", "list", "--format", "json").stdout)
        }

    assert (
        "1 more in use"
        in rayplex("vcluster", "create", "--id", "x", "--replica-sets", '{"fast": 1}', check=False).stderr
    )
    rayplex("vcluster", "create", "--id", "team", "--replica-sets", '{"cpu1": 1}')
    job = [
        "--submission-id",
        "j",
        "--virtual-cluster-id",
        "team",
        "--working-dir",
        EXAMPLES,
        "--",
        "python",
        "where.py",
    ]
    assert f"Saw 1 CPUs. Used nodes: {nodes[plain.address]['node_id'][:8]}\n" in rayplex("job", "submit", *job).stdout
    rayplex("job", "audit", "j")

    def tags():
        return behind_rayplex(CONNECT + "print(sum('rayplex' in name for name in ray.cluster_resources()))")

    before = replica_sets()
    assert (before, tags()) == ({PRIMARY: {"cpu1": 1, "fast": 1}, "team": {"cpu1": 1}}, "2\n")
    rayplex("cluster", "detach", "lab")
    eventually(lambda: tags() == "0\n")
    behind_rayplex(CONNECT + "ray.get(ray.get_actor('s').__ray_ready__.remote())")
    assert "is detached" in rayplex("job", "submit", "--", "true", check=False).stderr

    home.rayplex(*attach)
    assert replica_sets() == before
    assert "Used nodes" in rayplex("job", "logs", "j").stdout
