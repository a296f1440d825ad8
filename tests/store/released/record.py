"""Fills a home as users would, on real Ray, and keeps it here along with what the server said of it.

Run this once for each release that has a new database format, with that release's code:
`python -m tests.store.released.record`.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from rayplex.client import Binding, Client, ClusterSpec, Schedule, WorkerGroup
from tests.support.deployment import Deployment, eventually

W = "/api/v1/workspaces/default"
C = f"{W}/clusters/default"
QUESTIONS = [
    *(f"/api/v1/{each}" for each in ("workspaces", "users", "tokens", "audit-log")),
    *(f"{W}/{each}" for each in ("secrets", "clusters", "tasks", "runs", "usage?by=user", "tasks/report/runs/1/log")),
    f"{W}/tasks/alone/runs/1/log",
    *(f"{C}/{each}" for each in ("jobs", "virtual-clusters?detail=true", "virtual-clusters/team/events")),
    *(f"{C}/jobs/{job}/{part}" for job in ("good", "bad") for part in ("log", "events")),
]


def fill(home):
    admin, code = home.client, home.folder / "code"
    code.mkdir()
    (code / "main.py").write_text("import os\nprint('key:', os.environ.get('KEY'))\n")
    Client(home.server, home.token, workspace="lab").create_workspace(max_cpus=8, cpu_image="rayproject/ray:2.61.0")
    ann = home.user("ann")
    admin.create_user("left", {})
    admin.delete_user("left")
    admin.set_secret("KEY", "süß", shared=True)
    admin.set_prices({"a": 1.5})
    admin.create_virtual_cluster("team", {"a": 1}, divisible=True, policy={"weight": 2, "users": ["ann"]})
    within = {"virtual_cluster_id": "team", "replica_sets": {"a": 1}}
    with_code = {"runtime_env": {"working_dir": str(code)}, "secrets": ["KEY"]}
    ann.submit_job("python main.py", submission_id="good", idempotency_key="once", **with_code, **within)
    admin.submit_job("echo failing; exit 3", submission_id="bad", metadata={"note": "naïve"}, max_retries=1)
    admin.submit_job("python main.py", submission_id="held", hold=True, priority=3, time_limit_s=600, **with_code)
    admin.publish_task("report", code, target=Binding("default"), secrets=["KEY"])
    admin.update_task("report", schedule=Schedule("0 0 29 2 1", "Europe/Paris"))
    admin.publish_task("alone", code, target=ClusterSpec([WorkerGroup("a", 1, 1)]))
    for job in ("good", "bad"):
        admin.wait_for_job(job)
    for task in ("report", "alone"):
        assert admin.wait_for_run(task, admin.run_task(task).number).status == "SUCCEEDED"
    # A schedule would fall due some day, and change what the server says.
    admin.update_task("report", schedule=None)
    admin.of_cluster(admin.get_run("alone").cluster).clean_up_cluster()
    eventually(lambda: len(admin.list_clusters()) == 1)
    admin.stop_cluster(keep_queue=True)
    eventually(lambda: admin.get_cluster().status == "SUSPENDED")


def answers(get):
    replies = {path: get(path).raise_for_status() for path in QUESTIONS}
    return {path: reply.text if path.endswith("/log") else reply.json() for path, reply in replies.items()}


def keep(home, said):
    with closing(sqlite3.connect(home / "rayplex.db")) as database:
        folder = Path(__file__).with_name(database.execute("SELECT * FROM alembic_version").fetchone()[0])
        folder.mkdir()
        (folder / "rayplex.sql").write_text("\n".join(database.iterdump()) + "\n")
    (folder / "answers.json").write_text(json.dumps(said, indent=1) + "\n")
    # The nodes' logs are long, and tell of the machine.
    left_out = shutil.ignore_patterns("rayplex.db*", "server.*", "clusters")
    shutil.copytree(home, folder / "home", ignore=left_out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        home = Deployment(Path(folder))
        try:
            home.up("--nodes", "a=2")
            fill(home)
            said = answers(lambda path: home.http("GET", path))
        finally:
            home.rayplex("down")
        keep(home.home, said)
