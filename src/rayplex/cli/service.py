"""`rayplex service`."""

from dataclasses import asdict
from typing import Any

import click

from rayplex.cli import draining
from rayplex.cli.base import Failure, Group, confirm, with_workspace, yes_option
from rayplex.cli.cluster_output import echo_diagnostics, tail_option
from rayplex.cli.output import echo_data, echo_rows, format_option, local_time
from rayplex.client import Client, Service

task_argument = click.argument("name", metavar="TASK")


@click.group(cls=Group)
def service() -> None:
    """Run a published task's Serve application as a RayService, on Kubernetes."""


@service.command()
@task_argument
@click.option("--version", type=click.IntRange(1), help="Of the task. Default: the latest.")
@click.option("--import-path", help="Such as main:app. Default: as before, or `app` in the entrypoint's script.")
@click.option("--route-prefix", help="Default: as before, or /.")
@click.option("--wait", is_flag=True, help="Return only when that version serves, and exit with 0 only if it does.")
@with_workspace
def deploy(client: Client, name: str, wait: bool, **options: Any) -> None:
    """Start the service, or roll another version out."""
    found = client.deploy_service(name, **options)
    if wait:
        draining.wait_while(lambda: _progress(client.get_service(name)))
        found = client.get_service(name)
    if wait and found.status != "READY":
        raise Failure(f"Service '{name}' is {found.status}. {found.message or ''} See `rayplex service logs {name}`.")
    click.echo(f"Service '{name}' is {found.status}, with version {found.version}, at {found.endpoint}")


@service.command("list")
@format_option
@with_workspace
def list_(client: Client, output_format: str) -> None:
    """List the workspace's services."""
    _echo_services(client.list_services(), output_format)


@service.command()
@task_argument
@format_option
@with_workspace
def get(client: Client, name: str, output_format: str) -> None:
    """Show a service's readiness, its endpoint and each of its deployments."""
    _echo_services([client.get_service(name)], "yaml" if output_format == "default" else output_format)


@service.command()
@task_argument
@tail_option
@format_option
@with_workspace
def logs(client: Client, name: str, tail: int, output_format: str) -> None:
    """Show what is wrong with a service's pods, with their Events and logs."""
    echo_diagnostics(client.get_service_diagnostics(name), tail, output_format)


@service.command()
@task_argument
@click.option("--wait", is_flag=True, help="Return only when it has gone.")
@yes_option
@with_workspace
def delete(client: Client, name: str, wait: bool, yes: bool) -> None:
    """End a service and delete its cluster. The task stays."""
    confirm(yes, f"Stop serving {client.get_service(name).endpoint}?")
    client.delete_service(name)
    if wait:
        draining.wait_while(lambda: ["DELETING." for each in client.list_services() if each.task == name])
    click.echo(f"Service '{name}' {'deleted' if wait else 'is being deleted'}")


def _progress(found: Service) -> list[str]:
    parts = [f"{found.status}.", found.message, *(f"{each.name} is {each.status}." for each in found.deployments)]
    return [" ".join(filter(None, parts))] if found.status in ("STARTING", "UPDATING") else []


def _echo_services(found: list[Service], output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data(list(map(asdict, found)), output_format)
        return
    rows = [{**asdict(each), "deployed": local_time(each.deployed_ms)} for each in found]
    columns = ("task", "version", "status", "ready_endpoints", "endpoint", "deployed", "message")
    echo_rows(rows, output_format, "No services", columns)
