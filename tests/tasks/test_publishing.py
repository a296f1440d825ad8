"""Tasks that are bound to the shared cluster."""

import json
import os
import zipfile

import pytest

from rayplex.client import Binding, ForbiddenError, Schedule
from rayplex.core.tasks import KEPT_VERSIONS
from tests.support.deployment import eventually

HERE = Binding("default")
PROGRAM = """
import os, ray, zipped, wheeled
def read():
    import zipped, wheeled
    return zipped.NAME, wheeled.NAME, open("data.txt").read(), os.environ["MODE"], os.environ["KEY"]
print("got", *ray.get(ray.remote(read).remote()), os.environ["VIRTUAL_CLUSTER_ID"])
"""


def archive(path, files):
    with zipfile.ZipFile(path, "w") as made:
        for name, content in files.items():
            made.writestr(name, content)
    return path


def script(tmp_path, text):
    (tmp_path / "job.sh").write_text(text)
    return tmp_path / "job.sh"


def test_a_project_runs_with_its_archives_environment_and_secrets(plex, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "main.py").write_text(PROGRAM)
    (project / "data.txt").write_text("one")
    (tmp_path / "env.yaml").write_bytes("env_vars:\r\n  MODE: fast\r\n".encode("utf-8-sig"))
    archives = [
        archive(tmp_path / "a.zip", {"zipped/__init__.py": "NAME = 'zip'"}),
        archive(tmp_path / "wheeled-1-py3-none-any.whl", {"wheeled.py": "NAME = 'wheel'"}),
    ]
    flags = [
        "--cluster=default",
        "--virtual-cluster-id=team",
        "--runtime-env",
        tmp_path / "env.yaml",
        "--secret=KEY",
        *(f"--archive={each}" for each in archives),
    ]
    plex.create("team", {"a": 1})
    plex.client.set_secret("KEY", "value")
    for data in ("one", "two"):
        (project / "data.txt").write_text(data)
        published = plex.rayplex("task", "publish", "report", project, *flags)
    assert published.stdout == "Task 'report' published as version 2\n"

    assert "got zip wheel two fast value team" in plex.rayplex("task", "run", "report", "--wait").stdout
    assert "got zip wheel one fast value team" in plex.rayplex("task", "run", "report", "--version=1", "--wait").stdout
    assert "wheel one" in plex.rayplex("task", "logs", "report").stdout
    runs = json.loads(plex.rayplex("task", "runs", "report", "--format=json").stdout)
    assert [(each["number"], each["version"], each["status"]) for each in runs] == [
        (2, 1, "SUCCEEDED"),
        (1, 2, "SUCCEEDED"),
    ]

    plex.rayplex("task", "update", "report", "--entrypoint", "exit 3")
    failed = plex.rayplex("task", "run", "report", "--wait", check=False)
    assert (failed.returncode, "exit code 3" in failed.stderr) == (1, True)


def test_rebinding_moves_no_running_job_and_a_run_outlives_the_server(plex, tmp_path):
    for name in ("old", "new"):
        plex.create(name, {"a": 1})
    code = script(tmp_path, f"echo in $VIRTUAL_CLUSTER_ID; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo end")
    plex.client.publish_task("t", code, target=Binding("default", "old"))
    plex.client.run_task("t")
    followed = plex.client.stream_run_logs("t")
    log = next(followed)
    plex.rayplex("task", "update", "t", "--virtual-cluster-id=new")
    plex.kill(plex.process("server"))
    plex.up()
    (tmp_path / "go").touch()
    # Ray's own first line can come after the entrypoint's.
    lines = [each for each in (log + "".join(followed)).splitlines() if not each.startswith("Running entrypoint")]
    assert lines[-2:] == ["in old", "end"]
    assert (plex.client.get_run("t").status, len(plex.client.list_jobs())) == ("SUCCEEDED", 1)
    plex.rayplex("task", "update", "t", "--cluster=default")
    assert "in new" in plex.rayplex("task", "run", "t", "--wait").stdout


def test_twenty_versions_keep_disk_use_bounded(plex, tmp_path):
    before = set((plex.home / "packages").iterdir())
    for _ in range(20):
        (tmp_path / "main.py").write_text(f"# {os.urandom(8).hex()}")
        for name in ("one", "twin"):
            task, _ = plex.client.publish_task(name, tmp_path, target=HERE)
    assert task.versions == list(range(21 - KEPT_VERSIONS, 21))
    assert len(set((plex.home / "packages").iterdir()) - before) == KEPT_VERSIONS
    plex.client.delete_task("twin")
    assert (
        plex.client.wait_for_run("one", plex.client.run_task("one", version=task.versions[0]).number, 60).status
        == "SUCCEEDED"
    )


@pytest.mark.parametrize(
    ("overlap", "phases"),
    [
        ("skip", ["Running"]),
        ("queue", ["Queued", "Running"]),
        ("replace", ["Running", "Complete"]),
        ("allow", ["Running", "Running"]),
    ],
)
def test_a_schedule_follows_its_overlap_policy(plex, tmp_path, overlap, phases):
    def newest():
        return [
            run.deployment_status
            for run in plex.client.list_runs("t", limit=len(phases) + (overlap in ("skip", "queue")))
        ]

    schedule = Schedule("*/2 * * * * *", "asia/kolkata", overlap)
    task, _ = plex.client.publish_task("t", script(tmp_path, "sleep 600"), target=HERE, schedule=schedule)
    assert task.schedule.timezone == "Asia/Kolkata"
    eventually(lambda: plex.client.get_task("t").next_run_ms > task.next_run_ms + 4000)
    eventually(lambda: newest() == phases)


def test_a_schedule_is_in_its_time_zone(plex, tmp_path):
    task, _ = plex.client.publish_task(
        "t", script(tmp_path, ""), target=HERE, schedule=Schedule("@daily", "Asia/Kolkata")
    )
    assert task.next_run_ms % 86_400_000 == 18.5 * 3_600_000


def test_any_member_runs_a_task_and_only_its_owner_changes_it(plex, tmp_path):
    ann, bob = plex.user("ann"), plex.user("bob")
    ann.set_secret("KEY", "value")
    ann.publish_task("t", script(tmp_path, 'test "$KEY"'), target=HERE, secrets=["KEY"])
    assert bob.wait_for_run("t", bob.run_task("t").number, 60).status == "SUCCEEDED"
    for action in (
        lambda: bob.update_task("t", entrypoint="env"),
        lambda: bob.publish_task("t", tmp_path / "job.sh", target=HERE),
    ):
        with pytest.raises(ForbiddenError, match="belongs to ann"):
            action()


def test_an_admins_change_gives_a_task_no_secret_that_it_did_not_have(plex, tmp_path):
    ann, bob = plex.user("ann"), plex.user("bob")
    ann.set_secret("KEY", "ann's")
    ann.publish_task("t", script(tmp_path, "env"), target=HERE, secrets=["KEY"])
    assert plex.client.update_task("t", schedule=Schedule("@yearly"))[0].published_by == "ann"
    assert plex.client.update_task("t", entrypoint="bash -x job.sh")[0].published_by == "admin"
    ann.delete_secret("KEY")
    bob.set_secret("KEY", "bob's")
    with pytest.raises(ForbiddenError, match="is now bob's"):
        ann.run_task("t")


def test_check_names_the_file_the_line_and_the_replacement(plex, tmp_path):
    (tmp_path / "main.py").write_text(
        "import ray\n\nray.data.range(9).filter(bool, concurrency=2)\nray.remote(num_gpus=1)(print)\n"
    )
    plex.create("team", {"a": 1})
    published = plex.rayplex("task", "publish", "t", tmp_path, "--cluster=default", "--virtual-cluster-id=team")
    assert "main.py:3: The `concurrency` argument is deprecated. Use `compute=" in published.stderr
    assert "main.py:4: The target can never meet this request: it needs 1 GPU" in published.stderr
    assert plex.rayplex("task", "check", "t", check=False).stdout == published.stderr
    for target in ([], ["--managed", "--worker-gpus=1"]):
        checked = plex.rayplex("task", "check", tmp_path / "main.py", *target, check=False)
        assert (checked.returncode, checked.stdout.count("\n")) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "either --cluster or --managed"),
        (["--cluster=nowhere"], "cluster nowhere does not exist"),
        (["--cluster=default", "--worker-cpus=4"], "a bound task takes its cluster's"),
        (["--cluster=default", "--rayjob-config=ttl.yaml"], "ttlSecondsAfterFinished cannot be set for a Standalone"),
        (["--managed", "--rayjob-config=ttl.yaml"], "ttlSecondsAfterFinished needs shutdownAfterJobFinishes"),
        (
            ["--managed", "--archive=escapes.zip"],
            "escapes.zip: Invalid request, the archive's entry 'a/../../b' would be unpacked outside",
        ),
        (["--managed", "--archive=text.zip"], "text.zip: Invalid request, the archive cannot be read"),
        (["--managed", "--schedule=61 * * * *"], "schedule.cron '61 * * * *' is not a schedule"),
        (["--managed", "--schedule=@daily", "--timezone=Mars"], "schedule.timezone must be"),
        (["--managed", "--secret=NONE"], "secret NONE does not exist"),
        (["--managed", "--workers=0"], "needs at least one worker"),
        (["--managed", '--runtime-env-json={"env_var": {}}'], "runtime_env.env_var is not a field"),
    ],
)
def test_bad_input_publishes_nothing(plex, tmp_path, flags, message):
    (plex.folder / "ttl.yaml").write_text("spec:\n  ttlSecondsAfterFinished: 60")
    (plex.folder / "text.zip").write_text("text")
    archive(plex.folder / "escapes.zip", {"a/../../b": ""})
    refused = plex.rayplex("task", "publish", "t", script(tmp_path, ""), *flags, check=False)
    assert (refused.returncode != 0, refused.stderr.count("\n")) == (True, 1)
    assert message in refused.stderr
    assert plex.client.list_tasks() == []
