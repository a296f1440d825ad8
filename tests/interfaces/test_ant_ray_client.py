"""ant-ray's own client, from its last release, in an environment of its own. It starts no Ray processes."""

import json
import subprocess
import sys
import venv

import pytest

from tests.support.deployment import BIN, Deployment

SCRIPT = """
import sys
from ray.job_submission import JobSubmissionClient

client = JobSubmissionClient(sys.argv[1], headers={"authorization": f"Bearer {sys.argv[2]}"})
job_id = client.submit_job(entrypoint="sleep 600", virtual_cluster_id="pool", replica_sets={"b": 1})
assert job_id in [job.submission_id for job in client.list_jobs()]
print(job_id, client.stop_job(job_id))
"""


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="ant-ray has no release for this Python")
def test_ant_rays_client_and_command_submit_into_job_clusters(plex, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    ant = Deployment(tmp_path, tmp_path / "env/bin")
    install = [BIN / "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", ant.bin / "python"]
    subprocess.run([*install, "ant-ray[default]==2.44.1.1", "click<8.3"], check=True)
    plex.create("pool", {"a": 1, "b": 1}, divisible=True)
    (tmp_path / "project").mkdir()
    (tmp_path / "project/run.sh").write_text("echo in=$VIRTUAL_CLUSTER_ID")

    headers = json.dumps({"authorization": f"Bearer {plex.token}"})
    flags = ["--address", plex.endpoint, "--headers", headers, "--submission-id", "j", "--working-dir", "project"]
    placement = ["--virtual-cluster-id", "pool", "--replica-sets", '{"a": 1}']
    assert "in=pool##j\n" in ant.shell("ray", "job", "submit", *flags, *placement, "--", "sh", "run.sh").stdout

    job_id, stopped = ant.shell("python", "-c", SCRIPT, plex.endpoint, plex.token).stdout.split()
    ended = plex.client.wait_for_job(job_id, timeout=60)
    assert (stopped, ended.status, ended.virtual_cluster_id) == ("True", "STOPPED", f"pool##{job_id}")
