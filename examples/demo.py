"""Two teams share one local Ray cluster. Everything lives in a temporary home and is stopped at the end."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from rayplex.client import Client

EXAMPLES = Path(__file__).parent


def run(command: str) -> None:
    print(f"\n$ {command}", flush=True)
    subprocess.run(shlex.split(command), cwd=EXAMPLES, check=True)


def share_a_cluster() -> bool:
    run("rayplex up --nodes a=2,b=3")
    run("""ray vcluster create --id ads --replica-sets '{"a": 1, "b": 1}'""")
    run("""ray vcluster create --id search --divisible --replica-sets '{"a": 1, "b": 2}'""")
    submit = "rayplex job submit --no-wait --working-dir ."
    # Slow enough for the job cluster to be in the list below.
    program = "python where.py 1"
    run(f"{submit} --submission-id report --virtual-cluster-id ads -- {program}")
    run(f"""{submit} --submission-id train --virtual-cluster-id search --replica-sets '{{"b": 2}}' -- {program}""")

    client = Client()
    jobs = client.list_jobs()
    held = {job.submission_id: client.get_virtual_cluster(job.virtual_cluster_id).undivided_nodes or {} for job in jobs}
    run("ray list vclusters")

    stayed_inside = True
    for job in reversed(jobs):
        ended = client.wait_for_job(job.submission_id, timeout=300)
        log = client.get_job_logs(job.submission_id)
        if ended.status != "SUCCEEDED":
            sys.exit(f"Job {job.submission_id} is {ended.status}: {ended.message}")
        used = set(log.rpartition("Used nodes: ")[2].partition("\n")[0].split())
        members = {node_id[:8] for node_id in held[job.submission_id]}
        print(f"Job {job.submission_id} in {job.virtual_cluster_id}")
        print(f"    was given {' '.join(sorted(members))}\n    ran on    {' '.join(sorted(used))}")
        stayed_inside &= used <= members
    return stayed_inside


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("RAYPLEX_", "RAY_"))]:
        del os.environ[name]
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="rayplex-demo-") as home:
        os.environ["RAYPLEX_HOME"] = home
        try:
            stayed_inside = share_a_cluster()
        finally:
            run("rayplex down")
    if not stayed_inside:
        sys.exit("A job ran outside its virtual cluster.")


if __name__ == "__main__":
    main()
