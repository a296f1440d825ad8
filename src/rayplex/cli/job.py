"""`rayplex job`."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from rayplex.cli.base import REPLICA_SETS, Failure, Group, JsonObject, stack, with_client
from rayplex.cli.output import echo_data, echo_rows, format_option, table
from rayplex.cli.runtime_env_file import read_runtime_env
from rayplex.client import Client, Job

_LEFTOVER_COLUMNS = ("submission_id", "virtual_cluster_id", "kind", "name", "namespace", "class_name", "state")

placement_options = stack(
    click.option("--virtual-cluster-id", help="Where the job runs. Default: the primary's undivided nodes."),
    click.option("--replica-sets", type=REPLICA_SETS, help="Give the job a job cluster of these nodes, as JSON."),
)


@click.group(cls=Group)
def job() -> None:
    """Run jobs in virtual clusters."""


@job.command(context_settings={"allow_interspersed_args": False})
@placement_options
@click.option("--submission-id", "--job-id", "submission_id", help="Default: a new one.")
@click.option("--working-dir", help="A folder to upload and run in, or the URI of a zip file.")
@click.option(
    "--runtime-env",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A runtime environment, in YAML.",
)
@click.option("--runtime-env-json", type=JsonObject('{"pip": ["numpy"]}'), help="A runtime environment, as JSON.")
@click.option("--metadata-json", "metadata", type=JsonObject('{"owner": "ads"}'), help="Strings to keep with the job.")
@click.option("--entrypoint-num-cpus", type=float, help="CPUs to reserve for the entrypoint itself.")
@click.option("--entrypoint-num-gpus", type=float, help="GPUs to reserve for the entrypoint itself.")
@click.option("--entrypoint-memory", type=int, help="Bytes of memory to reserve for the entrypoint itself.")
@click.option("--entrypoint-resources", type=JsonObject('{"disk": 1}'), help="Custom resources to reserve for it.")
@click.option(
    "--entrypoint-label-selector", type=JsonObject('{"ray.io/node-group": "a"}'), help="Labels that its node must have."
)
@click.option("--no-wait", is_flag=True, help="Return at once instead of following the log.")
@click.argument("entrypoint", nargs=-1, required=True, type=click.UNPROCESSED)
@with_client
def submit(
    client: Client,
    entrypoint: Sequence[str],
    working_dir: str | None,
    runtime_env: Path | None,
    runtime_env_json: dict[str, Any] | None,
    no_wait: bool,
    **job_fields: Any,
) -> None:
    """Run ENTRYPOINT as a job, follow its log, and exit with 0 if it succeeds.

    Example: rayplex job submit --virtual-cluster-id ads --working-dir . -- python train.py
    """
    if runtime_env is not None and runtime_env_json is not None:
        raise click.UsageError("Give only one of --runtime-env and --runtime-env-json.")
    environment = read_runtime_env(runtime_env) if runtime_env else runtime_env_json or {}
    if working_dir is not None:
        environment["working_dir"] = working_dir
    submitted = client.submit_job(shlex.join(entrypoint), runtime_env=environment, **job_fields)
    click.echo(f"Job '{submitted.submission_id}' submitted successfully to {submitted.virtual_cluster_id}")
    if not no_wait:
        _echo_log(client, submitted.submission_id, follow=True)
        ended = client.get_job(submitted.submission_id)
        if ended.status != "SUCCEEDED":
            # After its first line, the message of a failed entrypoint repeats the log that was just shown.
            shown = ended.message and ended.driver_exit_code is not None
            reason = f"its entrypoint exited with {ended.driver_exit_code}." if shown else ended.message
            raise Failure(f"{_verdict(ended)}: {reason}")
        click.echo(_verdict(ended))


@job.command("list")
@format_option
@click.option("--virtual-cluster-id", help="Only the jobs that were sent to this virtual cluster.")
@click.option("--limit", type=click.IntRange(0, 99_999), default=100, show_default=True, help="The most jobs to show.")
@with_client
def list_(client: Client, output_format: str, virtual_cluster_id: str | None, limit: int) -> None:
    """List jobs, the newest first."""
    found = client.list_jobs(virtual_cluster_id=virtual_cluster_id, limit=limit + 1)
    _echo_jobs(found[:limit], output_format)
    if len(found) > limit:
        click.echo(f"Only the newest {limit} are shown; raise --limit.", err=True)


@job.command()
@click.argument("job_id")
@format_option
@with_client
def status(client: Client, job_id: str, output_format: str) -> None:
    """Show a job's status."""
    found = client.get_job(job_id)
    if output_format == "default":
        click.echo(f"Status for job '{found.submission_id}': {found.status}")
        click.echo(f"Virtual cluster: {found.virtual_cluster_id}\nStatus message: {found.message}")
    else:
        _echo_jobs([found], output_format)


@job.command()
@click.argument("job_id")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@with_client
def logs(client: Client, job_id: str, follow: bool) -> None:
    """Print a job's log."""
    _echo_log(client, job_id, follow)


@job.command()
@click.argument("job_id")
@click.option("--no-wait", is_flag=True, help="Return at once instead of waiting for the job to end.")
@with_client
def stop(client: Client, job_id: str, no_wait: bool) -> None:
    """Stop a job."""
    client.stop_job(job_id)
    click.echo(f"Job '{job_id}' was asked to stop" if no_wait else _verdict(client.wait_for_job(job_id)))


@job.command()
@click.argument("job_id")
@with_client
def delete(client: Client, job_id: str) -> None:
    """Delete a finished job and its log."""
    client.delete_job(job_id)
    click.echo(f"Job '{job_id}' deleted successfully")


@job.command()
@click.argument("job_id")
@format_option
@with_client
def audit(client: Client, job_id: str, output_format: str) -> None:
    """Check where Ray ran a job's work against who held each node. Exits with 0 only if all stayed inside.

    JOB_ID may also be Ray's id for a driver that bypassed Rayplex.
    """
    found = client.audit_job(job_id)
    if output_format in ("json", "yaml"):
        echo_data([asdict(found)], output_format)
    else:
        rows = [{**asdict(each), "node_id": each.node_id[:8]} for each in found.findings]
        echo_rows(rows, output_format, "No work on record")
        for gap in found.gaps:
            click.echo(f"The record is cut short. {gap}")
        if found.verdict == "inside":
            click.echo(f"All recorded work of job '{job_id}' ran inside {found.virtual_cluster_id}.")
    problems = {
        "outside": f"ran work outside {found.virtual_cluster_id}",
        "bypassed": "bypassed Rayplex, so it ran in no virtual cluster",
        "unknown": "cannot be audited",
    }
    if found.verdict in problems:
        raise Failure(f"Job '{job_id}' {problems[found.verdict]}.")


@job.command()
@format_option
@with_client
def leftovers(client: Client, output_format: str) -> None:
    """List the detached actors and placement groups that finished jobs left behind."""
    echo_rows(list(map(asdict, client.list_leftovers())), output_format, "Nothing was left behind", _LEFTOVER_COLUMNS)


@job.command()
@click.argument("job_id")
@format_option
@with_client
def reap(client: Client, job_id: str, output_format: str) -> None:
    """End all that a finished job left behind, and list it."""
    echo_rows(list(map(asdict, client.reap_job(job_id))), output_format, "Nothing was left behind", _LEFTOVER_COLUMNS)


def _verdict(ended: Job) -> str:
    return f"Job '{ended.submission_id}' {'was stopped' if ended.status == 'STOPPED' else ended.status.lower()}"


def _echo_log(client: Client, job_id: str, follow: bool) -> None:
    for text in client.stream_job_logs(job_id, follow=follow):
        click.echo(text, nl=False)


def _echo_jobs(jobs: Sequence[Job], output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data([asdict(each) for each in jobs], output_format)
        return
    rows = [
        {
            "submission_id": each.submission_id,
            "status": each.status,
            "virtual_cluster_id": each.virtual_cluster_id,
            "submitted": datetime.fromtimestamp(each.start_time // 1000),
            "entrypoint": each.entrypoint if len(each.entrypoint) <= 60 else f"{each.entrypoint[:57]}...",
        }
        for each in jobs
    ]
    click.echo(table(rows) if rows else "No jobs")
