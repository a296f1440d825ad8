"""A server with no Ray, and with one of everything that the console shows."""

import contextlib
import sqlite3

import httpx

from rayplex.client import Binding, ClusterSpec, Schedule, WorkerGroup
from rayplex.console import pages
from rayplex.console.routing import url
from tests.support.deployment import eventually
from tests.support.rayless import Rayless

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
SPEC = ClusterSpec([WorkerGroup("cpu", 0, 4, max_count=8, memory=8 * 2**30), WorkerGroup("gpu", 1, 8, {"GPU": 1})])
ENDPOINTS = {each.handle.__name__: each for each in pages.ENDPOINTS}
FROM_THE_PAGE = {"x-rayplex-console": "action"}


class Site(Rayless):
    def __enter__(self):
        super().__enter__()
        admin = self.client
        admin.of_cluster("default", "research").create_workspace(max_gpus=8)
        self.people = {name: self.user(name, role) for name, role in (("ann", "member"), ("bob", "member"))}
        self.people |= {"viewer": self.user("viewer", "viewer"), "boss": self.user("boss", "admin")}
        self.spare_token = admin.create_token("ann", label=MARKUP).id

        # No node can start here, so these end up UNHEALTHY.
        for name in ("broken", "stopped"):
            admin.of_cluster(name).create_cluster(SPEC)
        admin.of_cluster("stopped").stop_cluster()
        admin.create_virtual_cluster("ads", {"a": 1}, divisible=True, policy={"max_nodes": 2})
        admin.create_virtual_cluster("search", {"a": 1})

        ann, self.script = self.people["ann"], self.folder / "train.py"
        self.script.write_text("import ray\n\n\n@ray.remote(num_cpus=999)\ndef train():\n    pass\n")
        target, schedule = Binding("default", "search"), Schedule("0 2 1 1 *")
        ann.publish_task("train", self.script, entrypoint="sleep 900", target=target, schedule=schedule)
        ann.publish_task("report", self.script, target=SPEC)
        ann.run_task("train")
        self.managed = ann.wait_for_run("report", ann.run_task("report").number, 60).cluster
        for name in ("first", "second", "third"):
            ann.submit_job("sleep 900", submission_id=name, virtual_cluster_id="ads", replica_sets={"a": 1})
        ann.submit_job(MARKUP, submission_id="markup", hold=True)
        eventually(lambda: admin.get_job("second").status == admin.get_run("train").status == "RUNNING")
        for job_id in ("first", admin.get_run("train").submission_id):
            self.write_log(job_id, f"\x1b[32mepoch 1\x1b[0m\n{MARKUP}\n".encode())
        return self

    def write_log(self, job_id, content):
        """As if the job had printed it."""
        with contextlib.closing(sqlite3.connect(self.home / "rayplex.db")) as database:
            (uid,) = database.execute("SELECT uid FROM job WHERE submission_id = ?", [job_id]).fetchone()
        with (self.home / "logs" / f"{uid}.log").open("ab") as log:
            log.write(content)

    def url(self, name, /, **given):
        """Of a page or action, for things that exist. The job, the task and the token are ann's."""
        names = {"workspace": "default", "cluster": "default", "virtual_cluster": "ads", "task": "train", "number": 1}
        names |= {"job": "first", "user": "ann", "token": self.spare_token}
        if name.endswith(("_cluster", "confirm_stop", "confirm_delete")) and "virtual" not in name:
            names["cluster"] = "stopped"
        if name.endswith("clean_up"):
            names["cluster"] = self.managed
        return self.server + url(name, names, given)

    def errors(self, browser, name, form, files=None, **given):
        """With which the action is refused, by field."""
        answer = browser.post(self.url(name, **given), data=form, files=files, headers=FROM_THE_PAGE)
        return answer.json().get("errors", {})

    def signed_in(self, client):
        """A browser with no script."""
        http = self._open.enter_context(httpx.Client(timeout=30, trust_env=False, verify=False))
        if client:
            assert http.get(client.get_console_link()).status_code == 303
        return http
