"""`rayplex cluster`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from rayplex.cli.base import Group, Parsed, with_client
from rayplex.cli.output import echo_rows, format_option
from rayplex.client import Client
from rayplex.core import quantities

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group(cls=Group)
def cluster() -> None:
    """List clusters, and bring in ones that run on your own machines."""


@cluster.command("list")
@format_option
@with_client
def list_(client: Client, output_format: str) -> None:
    """List the workspace's clusters."""
    found = [each for each in client.server_status().clusters if each.workspace == client.address.workspace]
    columns = ("name", "type", "status", "ready_workers", "desired_workers", "ray_version", "message")
    echo_rows(list(map(asdict, found)), output_format, "No clusters", columns)


@cluster.command()
@click.argument("name")
@click.option("--agent", "agent_url", required=True, help="The URL that `rayplex agent` printed.")
@click.option("--token-file", type=_FILE, required=True, help="A copy of the agent's token file.")
@click.option("--ca-file", type=_FILE, help="The certificate that vouches for the agent's.")
@click.option("--dry-run", is_flag=True, help="Only show the nodes, and which of them lack the package.")
@format_option
@with_client
def attach(
    client: Client, agent_url: str, token_file: Path, ca_file: Path | None, dry_run: bool, output_format: str
) -> None:
    """Bring a running Ray cluster under Rayplex, without restarting it."""
    token = token_file.read_text("utf-8-sig", "replace").strip()
    certificate = ca_file.read_text("utf-8-sig", "replace") if ca_file else None
    nodes = client.attach_cluster(agent_url, token, ca_certificate=certificate, dry_run=dry_run)
    echo_rows([{**asdict(node), "type": node.type or "(head)"} for node in nodes], output_format, "No nodes")
    for node in nodes:
        if not node.has_package:
            problem = "did not answer" if node.has_package is None else "lacks the rayplex package"
            click.echo(f"Node {node.node_id[:8]} ({node.hostname}, {node.address}) {problem}.", err=True)
    click.echo("Nothing was changed." if dry_run else f"Attached. Its endpoint is {client.address.endpoint}", err=True)


@cluster.command()
@click.argument("name")
@with_client
def detach(client: Client) -> None:
    """Take Rayplex's tags off an attached cluster, which goes on running."""
    click.echo(f"Cluster '{client.detach_cluster().name}' detached successfully")


def type_and_price(text: str) -> tuple[str, float | None]:
    node_type, found, amount = text.rpartition("=")
    if not found:
        raise ValueError(f"{text!r} is not TYPE=PRICE")
    return node_type.strip(), quantities.number(amount) if amount.strip() else None


@cluster.command()
@click.argument("prices", nargs=-1, type=Parsed(type_and_price), metavar="[TYPE=PRICE]...")
@format_option
@with_client
def price(client: Client, prices: Sequence[tuple[str, float | None]], output_format: str) -> None:
    """Show or set what one node costs for one hour, for `rayplex usage`. TYPE= removes a price."""
    found = client.set_prices(dict(prices)) if prices else client.get_cluster()
    echo_rows(
        [{"node_type": name, "price": each} for name, each in sorted(found.prices.items())], output_format, "No prices"
    )
