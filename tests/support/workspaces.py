"""A server with no cluster of its own, and workspaces on it for either backend."""

import contextlib
import json
import os
import secrets
import subprocess

from rayplex.client import Client, NotFoundError
from tests.support.deployment import Deployment, eventually

IMAGE = os.environ.get("RAYPLEX_TEST_IMAGE")
SMALL = ("--worker-cpus", 0.1, "--worker-memory", "2Gi", "--head-cpus", 0.1, "--head-memory", "3Gi")
"""So that a few clusters fit one small Kubernetes node."""


class Server(Deployment):
    def start(self, *flags):
        host = os.environ.get("RAYPLEX_TEST_HOST", "127.0.0.1")
        command = [self.bin / "rayplex", "server", "--host", host, *flags]
        with (self.folder / "server.log").open("a") as log:
            self.running = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.server, self.token = self.running.stdout.readline().split()[-1], (self.home / "token").read_text()
        self.client = Client(self.server, self.token)
        self.client.whoami()
        return self

    def crash(self):
        with self.running:
            self.running.kill()

    @contextlib.contextmanager
    def workspace(self, *flags):
        workspace = Workspace(self, f"w{secrets.token_hex(3)}")
        self.rayplex("workspace", "create", workspace.name, *flags)
        yield workspace
        workspace.empty()
        workspace.client().delete_workspace()

    def on_kubernetes(self, kubeconfig, namespace, *flags):
        where = ("--backend", "kuberay", "--namespace", namespace, "--kubeconfig", kubeconfig)
        (settings := self.folder / "autoscaler.json").write_text(json.dumps({"autoscalerImage": IMAGE}))
        return self.workspace(*where, *(("--cpu-image", IMAGE, "--pod-settings", settings) if IMAGE else ()), *flags)


class Workspace:
    def __init__(self, server, name):
        self.server, self.name = server, name

    def client(self, cluster="default", token=None):
        return Client(f"{self.server.server}/w/{self.name}/c/{cluster}", token or self.server.token)

    def rayplex(self, noun, verb, *arguments, **options):
        return self.server.rayplex(noun, verb, "--workspace", self.name, *arguments, **options)

    def refused(self, *arguments):
        done = self.rayplex(*arguments, check=False)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def publish(self, name, source, *flags, config=None):
        (script := self.server.folder / "main.py").write_text(source)
        (settings := self.server.folder / "rayjob.yaml").write_text(config or "{}")
        return self.rayplex("task", "publish", name, script, "--rayjob-config", settings, *flags, check=False)

    def empty(self):
        client = self.client()
        for service in client.list_services():
            client.delete_service(service.task)
        for run in client.list_runs():
            client.wait_for_run(run.task, client.stop_run(run.task, run.number).number, 90)
        for each in client.list_clusters():
            with contextlib.suppress(NotFoundError):
                of = client.of_cluster(each.name)
                (of.delete_cluster if each.type == "standalone" else of.clean_up_cluster)()
        eventually(lambda: not (client.list_clusters() or client.list_services()), 120)
        for task in client.list_tasks():
            client.delete_task(task.name)
