"""What is decided about tasks and runs before any job starts."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from rayplex.client import Binding, Client, Schedule, UnavailableError
from tests.support.deployment import eventually

HERE = Binding("default")
EVERY_SECOND = Schedule("* * * * * *")


@pytest.fixture
def code(rayless, tmp_path):
    (tmp_path / "main.py").write_text("print('hello')")
    yield tmp_path
    rayless.reset()


def test_the_schedule_of_a_deleted_user_starts_no_job(rayless, code):
    rayless.user("ann").publish_task("hers", code, target=HERE, schedule=EVERY_SECOND)
    rayless.client.delete_user("ann")
    del rayless.tokens["ann"]
    number = rayless.client.get_task("hers").runs + 1
    eventually(lambda: rayless.client.list_runs("hers", limit=1) and rayless.client.get_run("hers").number >= number)

    run = rayless.client.wait_for_run("hers", number, 30)
    assert (run.status, run.message) == ("FAILED", "It was to run as ann, who has been deleted. Publish it again.")
    assert run.submission_id not in [each.submission_id for each in rayless.client.list_jobs()]


def test_a_silent_kubernetes_holds_up_only_its_own_workspace(rayless, code, tmp_path_factory):
    with ThreadPoolExecutor() as threads, socket.create_server(("127.0.0.1", 0)) as silent:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (path := tmp_path_factory.mktemp("silent") / "config").write_text(yaml.safe_dump(config))
        slow = Client(f"{rayless.server}/w/slow/c/default", rayless.token)
        creation = threads.submit(slow.create_workspace, backend="kuberay", namespace="n", kubeconfig=str(path))
        silent.settimeout(30)
        with silent.accept()[0]:
            rayless.client.publish_task("t", code, target=HERE)
            rayless.client.update_workspace()
            assert not creation.done()
    with pytest.raises(UnavailableError):
        creation.result()
