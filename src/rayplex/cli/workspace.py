"""`rayplex workspace` and `rayplex audit`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from rayplex.cli.base import FILE, Command, Group, confirm, stack, with_workspace, yes_option
from rayplex.cli.output import echo_rows, format_option, local_time
from rayplex.cli.settings import OrDefault, policy_from
from rayplex.client import Client
from rayplex.core import quantities


def _pod_settings(path: str) -> dict[str, Any]:
    from rayplex.cli.yaml_file import read_yaml

    return read_yaml(FILE.convert(path, None, None)).mapping()


name_argument = click.argument("workspace_name", metavar="NAME")
setting_options = stack(
    click.option("--cpu-image", type=OrDefault(str), help="For clusters that name no image."),
    click.option("--gpu-image", type=OrDefault(str), help="The same, for those with GPUs."),
    click.option("--max-clusters", type=OrDefault(quantities.whole_number), help="That run at one time."),
    click.option("--max-cpus", type=OrDefault(quantities.cpus), help="Of all running clusters, each at its largest."),
    click.option("--max-gpus", type=OrDefault(quantities.whole_number), help="Like --max-cpus."),
    click.option("--max-memory", type=OrDefault(quantities.size), help="Like --max-cpus."),
    click.option(
        "--kubeconfig",
        type=OrDefault(lambda text: str(Path(text).expanduser().absolute())),
        help="A file on the server's machine. Default: the credentials of the server's pod.",
    ),
    click.option("--kube-context", type=OrDefault(str), help="Default: the kubeconfig's current one, which is kept."),
    click.option("--server-url", type=OrDefault(str), help="Where pods reach the server, to fetch a task's code."),
    click.option(
        "--pod-settings",
        type=OrDefault(_pod_settings),
        metavar="FILE",
        help="A node selector, tolerations, volumes and so on for its pods, in YAML or JSON.",
    ),
)
_COLUMNS = (
    "name",
    "backend",
    "namespace",
    "cpu_image",
    "gpu_image",
    "max_clusters",
    "max_cpus",
    "max_gpus",
    "max_memory",
)


@click.group(cls=Group)
def workspace() -> None:
    """Workspaces hold clusters, tasks and secrets."""


@workspace.command()
@name_argument
@click.option("--backend", default="local", show_default=True, help="What runs its clusters: local or kuberay.")
@click.option("--namespace", help="On Kubernetes, where its clusters go. It must exist.")
@setting_options
@with_workspace
def create(client: Client, backend: str, **flags: Any) -> None:
    """Create a workspace."""
    click.echo(f"Workspace '{client.create_workspace(backend=backend.lower(), **policy_from(flags)).name}' created")


@workspace.command()
@name_argument
@setting_options
@with_workspace
def update(client: Client, **flags: Any) -> None:
    """Change a workspace's images, quotas and Kubernetes settings. The value `default` removes one."""
    if not (settings := policy_from(flags)):
        raise click.UsageError("Give at least one setting; see --help.")
    click.echo(f"Workspace '{client.update_workspace(**settings).name}' updated")


@workspace.command("list")
@format_option
@with_workspace
def list_(client: Client, output_format: str) -> None:
    """List the workspaces in which you have a role."""
    echo_rows(list(map(asdict, client.list_workspaces())), output_format, "No workspaces", _COLUMNS)


@workspace.command()
@name_argument
@format_option
@with_workspace
def get(client: Client, output_format: str) -> None:
    """Show a workspace."""
    echo_rows([asdict(client.get_workspace())], "yaml" if output_format == "default" else output_format, "", _COLUMNS)


@workspace.command()
@name_argument
@yes_option
@with_workspace
def delete(client: Client, yes: bool) -> None:
    """Delete a workspace that has no cluster or task, with its secrets."""
    confirm(yes, f"Delete the workspace {client.get_workspace().name} and its secrets?")
    client.delete_workspace()
    click.echo(f"Workspace '{client.address.workspace}' deleted")


@click.command(cls=Command)
@click.option("--user", help="Only what this user did.")
@click.option("--before", type=click.IntRange(0), help="Only records with a lower id.")
@click.option("--limit", type=click.IntRange(0, 100_000), default=100, show_default=True, help="The most to show.")
@click.option("--all", "whole_server", is_flag=True, help="Of every workspace, and of users and tokens.")
@format_option
@with_workspace
def audit(client: Client, output_format: str, **filters: Any) -> None:
    """Show who changed what, the newest first."""
    found = client.read_audit_log(**filters)
    rows = [{**asdict(each), "time": local_time(each.at_ms)} for each in found]
    if output_format not in ("json", "yaml"):
        rows = [
            {**row, "details": json.dumps(row["details"], ensure_ascii=False) if row["details"] else ""} for row in rows
        ]
    echo_rows(rows, output_format, "No records", ("id", "time", "user", "workspace", "action", "target", "details"))
