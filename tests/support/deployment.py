"""A real Rayplex home, with its server and Ray cluster, driven as a user would."""

import inspect
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import httpx
import psutil

from rayplex.client import Client, ConflictError
from rayplex.core.names import PRIMARY

BIN = Path(sys.executable).parent
PROBE = Path(__file__).with_name("probe.py").read_text()


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true within {timeout} s: {inspect.getsource(condition).strip()}"
        time.sleep(0.03)
    return value


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("RAYPLEX_", "RAY_"))}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Program:
    """A function of a test module, run as a job's driver. It may use only what `probe.py` defines and imports."""

    def __init__(self, deployment, function, *arguments, command="python {}", runtime_env=None, **options):
        self.client = deployment.client
        self.mailbox = Path(tempfile.mkdtemp(dir=deployment.folder))
        script = self.mailbox / "program.py"
        call = f"tell('result', {function.__name__}(*{arguments!r}))"
        script.write_text(f"{PROBE}\n\n{textwrap.dedent(inspect.getsource(function))}\n\n{call}\n")
        runtime_env = dict(runtime_env or {})
        runtime_env["env_vars"] = {**runtime_env.get("env_vars", {}), "TEST_MAILBOX": str(self.mailbox)}
        self.job = self.client.submit_job(command.format(script), runtime_env=runtime_env, **options)
        self.id = self.job.submission_id

    def tell(self, name, value=True):
        (self.mailbox / f".{name}").write_text(json.dumps(value))
        (self.mailbox / f".{name}").rename(self.mailbox / name)

    def hear(self, name):
        path = self.mailbox / name
        eventually(lambda: path.exists() or self.client.get_job(self.id).finished, timeout=200)
        assert path.exists(), f"the job ended without telling {name!r}:\n{self.log()}"
        return json.loads(path.read_text())

    def wait(self):
        return self.client.wait_for_job(self.id, timeout=200)

    def result(self):
        ended = self.wait()
        assert ended.status == "SUCCEEDED", f"{ended.message}\n{self.log()}"
        return self.hear("result")

    def log(self):
        return self.client.get_job_logs(self.id)


class Deployment:
    def __init__(self, folder, bin_folder=BIN, **environment):
        self.folder = folder
        self.home = folder / "home"
        self.bin = bin_folder
        self.tokens = {}
        self.enter = []
        """What to put before a command so that it runs on another host."""
        self.environment = {**clean_environment(), "RAYPLEX_HOME": str(self.home), **environment}

    def shell(self, program, *arguments, check=True, stdin="", **environment):
        done = subprocess.run(
            [*self.enter, self.bin / program, *map(str, arguments)],
            env={**self.environment, **environment},
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def rayplex(self, *arguments, **options):
        return self.shell("rayplex", *arguments, **options)

    def ray(self, *arguments, **options):
        """The stock `ray` command, after `eval "$(rayplex env)"`."""
        return self.shell("ray", *arguments, **{**self.variables, **options})

    def up(self, *arguments):
        done = self.rayplex("up", *arguments)
        self.variables = json.loads(self.rayplex("env", "--format", "json").stdout)
        self.server, self.token = self.variables["RAYPLEX_ADDRESS"], self.variables["RAYPLEX_TOKEN"]
        self.endpoint = self.variables["RAY_ADDRESS"]
        self.client = Client(self.endpoint, self.token)
        self.uid = self.client.get_cluster().uid
        return done

    def http(self, method, path, **options):
        """A request to the cluster endpoint, or to the server if the path starts with /api/v1 or /metrics."""
        base = self.server if path.startswith(("/api/v1", "/metrics")) else self.endpoint
        headers = {"authorization": f"Bearer {self.token}", **options.pop("headers", {})}
        return httpx.request(method, base + path, headers=headers, timeout=60, trust_env=False, **options)

    def start(self, function, *arguments, **options):
        return Program(self, function, *arguments, **options)

    def run(self, function, *arguments, **options):
        return self.start(function, *arguments, **options).result()

    def create(self, name, replica_sets, **options):
        """Create a virtual cluster and return its nodes."""
        return set(self.client.create_virtual_cluster(name, replica_sets, **options).undivided_nodes)

    def nodes(self, cluster_id=PRIMARY, node_type=None):
        held = self.client.get_virtual_cluster(cluster_id).undivided_nodes
        return {each for each, node in held.items() if not node.is_dead and node_type in (None, node.template_id)}

    def cluster_ids(self):
        return [each.virtual_cluster_id for each in self.client.list_virtual_clusters()]

    def tree(self):
        """Everything about the virtual clusters that only a request can change."""
        rows = self.client.list_virtual_clusters(detail=True)
        return [(row.virtual_cluster_id, row.revision, row.undivided_nodes) for row in rows]

    def end_jobs(self, spare=None):
        for job_id in [job.submission_id for job in self.client.list_jobs(limit=1000) if job.submission_id != spare]:
            self.client.stop_job(job_id)
            self.client.wait_for_job(job_id, timeout=60)
            self.client.delete_job(job_id)
        for job_id in {each.submission_id for each in self.client.list_leftovers()}:
            self.client.reap_job(job_id)

    def user(self, name, role="member", workspace="default"):
        """A new user's client."""
        self.client.create_user(name, {workspace: role})
        self.tokens[name] = self.client.create_token(name).token
        return Client(self.endpoint, self.tokens[name])

    def reset(self):
        for task in self.client.list_tasks():
            self.client.update_task(task.name, schedule=None)
            for run in self.client.list_runs(task.name):
                self.client.wait_for_run(task.name, self.client.stop_run(task.name, run.number).number, 60)
            self.client.delete_task(task.name)
        for secret in self.client.list_secrets():
            self.client.delete_secret(secret.name)
        while self.tokens:
            self.client.delete_user(self.tokens.popitem()[0])
        self.end_jobs()

        def only_the_primary_is_left():
            for cluster_id in reversed(self.cluster_ids()[1:]):
                if not self.http("DELETE", f"/virtual_clusters/{cluster_id.replace('#', '%23')}").is_success:
                    return False
            return self.cluster_ids() == [PRIMARY]

        eventually(only_the_primary_is_left)
        self.client.apply_virtual_clusters({})
        eventually(lambda: [node.state for node in self.client.list_nodes()] == ["idle"] * 4)

    @property
    def cluster_folder(self):
        return self.home / "clusters" / self.uid

    def process(self, name):
        """`server`, `agent`, or the keeper of `head` or a worker such as `worker-a-0`."""
        record = self.home / "server.json" if name == "server" else self.cluster_folder / f"{name}.process"
        return psutil.Process(json.loads(record.read_text())["pid"])

    def processes(self):
        roots = [
            self.process(name) for name in ("server", *(each.stem for each in self.cluster_folder.glob("*.process")))
        ]
        return {each for root in roots for each in (root, *root.children(recursive=True))}

    def kill(self, process):
        process.kill()
        eventually(lambda: not is_alive(process))

    def raylet(self, node_id):
        def launchers_info():
            infos = (json.loads(each.read_text()) for each in self.cluster_folder.glob("worker-*.json"))
            return next((info for info in infos if info["node_id"] == node_id), None)

        # A new node can run a task before its launcher has written this.
        (pid,) = eventually(launchers_info)["essential_pids"]
        return psutil.Process(pid)

    @property
    def behind_rayplex(self):
        """The variables with which a plain Ray program connects to the cluster directly."""
        return {
            "RAY_ADDRESS": json.loads((self.cluster_folder / "head.json").read_text())["gcs_address"],
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": (self.cluster_folder / "ray-token").read_text(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }

    def run_behind_rayplex(self, function, *arguments):
        """Like `run`, but as a plain driver that Rayplex knows nothing of."""
        source = f"{PROBE}\n\n{textwrap.dedent(inspect.getsource(function))}\n"
        call = f"print('RESULT', json.dumps({function.__name__}(*{arguments!r})))"
        output = self.shell("python", "-c", source + call, **self.behind_rayplex).stdout
        return json.loads(output.rpartition("RESULT ")[2].partition("\n")[0])


def refused(action):
    """The message with which the server refuses an action for now."""
    try:
        action()
    except ConflictError as error:
        return str(error)
    raise AssertionError("the action was not refused")
