"""`rayplex job`."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click

from rayplex.cli import job_aftermath, job_queue
from rayplex.cli.base import FILE, REPLICA_SETS, Failure, Group, JsonObject, Parsed, key_option, stack, with_client
from rayplex.cli.events import echo_events, event_options
from rayplex.cli.output import echo_data, format_option, local_time, printable, table
from rayplex.client import Client, Job
from rayplex.client.models import Status
from rayplex.core import quantities

placement_options = stack(
    click.option("--virtual-cluster-id", help="Where the job runs. Default: the primary's undivided nodes."),
    click.option("--replica-sets", type=REPLICA_SETS, help="Give the job a job cluster of these nodes, as JSON."),
)
runtime_env_options = stack(
    click.option("--runtime-env", type=FILE, help="A runtime environment, in YAML."),
    click.option("--runtime-env-json", type=JsonObject('{"pip": ["numpy"]}'), help="A runtime environment, as JSON."),
)
secret_option = click.option("--secret", "secrets", multiple=True, help="A secret to get as an environment variable.")


def runtime_env_from(file: Path | None, given: dict[str, Any] | None) -> dict[str, Any] | None:
    if file is None:
        return given
    if given is not None:
        raise click.UsageError("Give only one of --runtime-env and --runtime-env-json.")
    from rayplex.cli.yaml_file import read_yaml

    return read_yaml(file).mapping()


@click.group(cls=Group, commands=[*job_queue.COMMANDS, *job_aftermath.COMMANDS])
def job() -> None:
    """Run jobs in virtual clusters."""


@job.command(context_settings={"allow_interspersed_args": False})
@placement_options
@click.option("--cpus", type=Parsed(quantities.cpus), help="Wait until its virtual cluster has this many unclaimed.")
@click.option("--gpus", type=Parsed(quantities.number), help="Like --cpus.")
@click.option("--memory", type=Parsed(quantities.size), help="Like --cpus, such as 2Gi.")
@click.option("--priority", type=int, help="Higher starts first. Default: 0.")
@click.option(
    "--time-limit",
    "time_limit_s",
    type=Parsed(quantities.seconds),
    help="Stop it after running this long, such as 600 or 2h.",
)
@click.option(
    "--grace-period",
    "grace_period_s",
    type=Parsed(quantities.seconds),
    help="From SIGTERM to SIGKILL, at the limit or on preemption.",
)
@click.option("--max-retries", type=int, help="How often to queue it again if a node or the head dies under it.")
@click.option("--hold", is_flag=True, help="Keep it in the queue until `rayplex job release`.")
@click.option("--submission-id", "--job-id", "submission_id", help="Default: a new one.")
@click.option(
    "--working-dir", type=click.Path(readable=False), help="A folder to upload and run in, or the URI of a zip file."
)
@runtime_env_options
@secret_option
@click.option("--metadata-json", "metadata", type=JsonObject('{"owner": "ads"}'), help="Strings to keep with the job.")
@click.option("--entrypoint-num-cpus", type=float, help="CPUs to reserve for the entrypoint itself.")
@click.option("--entrypoint-num-gpus", type=float, help="GPUs to reserve for the entrypoint itself.")
@click.option("--entrypoint-memory", type=int, help="Bytes of memory to reserve for the entrypoint itself.")
@click.option("--entrypoint-resources", type=JsonObject('{"disk": 1}'), help="Custom resources to reserve for it.")
@click.option(
    "--entrypoint-label-selector", type=JsonObject('{"ray.io/node-group": "a"}'), help="Labels that its node must have."
)
@key_option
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
    environment = runtime_env_from(runtime_env, runtime_env_json) or {}
    if working_dir is not None:
        environment["working_dir"] = working_dir
    submitted = client.submit_job(shlex.join(entrypoint), runtime_env=environment, **job_fields)
    click.echo(f"Job '{submitted.submission_id}' submitted successfully to {submitted.virtual_cluster_id}")
    if submitted.queued:
        click.echo(submitted.message, err=True)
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
@click.option("--status", type=click.Choice(get_args(Status), case_sensitive=False), help="Queued jobs are PENDING.")
@click.option("--before", help="Only the jobs that were submitted before this one.")
@click.option("--limit", type=click.IntRange(0, 99_999), default=100, show_default=True, help="The most jobs to show.")
@with_client
def list_(client: Client, output_format: str, limit: int, **filters: Any) -> None:
    """List jobs, the newest first."""
    found = client.list_jobs(**filters, limit=limit + 1)
    _echo_jobs(found[:limit], output_format)
    if len(found) > limit:
        click.echo(f"Only the newest {limit} are shown; raise --limit, or page with --before.", err=True)


@job.command()
@click.argument("job_id")
@format_option
@with_client
def status(client: Client, job_id: str, output_format: str) -> None:
    """Show a job's status."""
    found = client.get_job(job_id)
    if output_format == "default":
        click.echo(f"Status for job '{found.submission_id}': {found.status}")
        message = "\n".join(map(printable, str(found.message).splitlines()))
        click.echo(f"Virtual cluster: {found.virtual_cluster_id}\nStatus message: {message}")
    else:
        _echo_jobs([found], output_format)


@job.command()
@click.argument("job_id")
@event_options
@with_client
def events(client: Client, job_id: str, limit: int, output_format: str) -> None:
    """Show what has happened to a job."""
    echo_events(client.list_job_events(job_id, limit=limit), output_format, ("message",))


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
    """Delete a finished or queued job, and its log."""
    client.delete_job(job_id)
    click.echo(f"Job '{job_id}' deleted successfully")


def _verdict(ended: Job) -> str:
    return f"Job '{ended.submission_id}' {'was stopped' if ended.status == 'STOPPED' else ended.status.lower()}"


def _echo_log(client: Client, job_id: str, follow: bool) -> None:
    for text in client.stream_job_logs(job_id, follow=follow):
        click.echo(text, nl=False)


def _echo_jobs(jobs: Sequence[Job], output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data([asdict(each) for each in jobs], output_format)
        return
    any_queued = any(each.queued for each in jobs)
    rows = [
        {
            "submission_id": each.submission_id,
            "status": each.status,
            "virtual_cluster_id": each.virtual_cluster_id,
            "priority": each.priority,
            "submitted": local_time(each.start_time),
            "entrypoint": each.entrypoint if len(each.entrypoint) <= 60 else f"{each.entrypoint[:57]}...",
            **({"reason": each.message if each.queued else None} if any_queued else {}),
        }
        for each in jobs
    ]
    click.echo(table(rows) if rows else "No jobs")
