"""A part of `make chaos`: one fault of each family, and the crash points of a job."""

import subprocess
import sys

import pytest

from benchmarks.isolation import UNSHARE
from tests.faults.supervised import ROOT
from tests.support.programs import missing

FAULTS = (
    "kill_server_and_agent",
    "kill_fork_server",
    "kill_raylet",
    "kill_head",
    "pause_head",
    "cut_link",
    "fill_disk",
)


@pytest.mark.ray
@pytest.mark.timeout(400)
def test_the_invariants_hold_after_faults_and_at_a_jobs_crash_points():
    if subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "probe", "/tmp"], capture_output=True).returncode:
        missing("no namespaces or mounts can be made here")
    arguments = [f"--faults={len(FAULTS)}", *(f"--only={each}" for each in FAULTS), "--points=job_cluster"]

    done = subprocess.run([sys.executable, "-m", "tests.faults", *arguments], cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for point in ("before POST /jobs/*/run", "after POST /jobs/*/run", "after POST /tags/release"):
        assert f"Killed {point}\n" in done.stdout
