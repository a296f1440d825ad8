"""`rayplex server`, `agent` and `node start`: the processes that you run yourself, in the foreground."""

import os
import tempfile
from pathlib import Path
from typing import Any

import click

from rayplex.cli.base import FILE, Command, JsonObject, stack
from rayplex.cli.local import port_option
from rayplex.client.text_files import read_token
from rayplex.core.names import check_name
from rayplex.home import Home

listening_options = stack(
    click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on."),
    click.option("--tls-cert", type=FILE, help="A PEM certificate; with --tls-key, it turns on HTTPS."),
    click.option("--tls-key", type=FILE, help="The certificate's private key."),
)
database_option = click.option(
    "--database-url",
    envvar="RAYPLEX_DATABASE_URL",
    metavar="URL",
    help="postgresql://USER:PASSWORD@HOST/NAME. Default: RAYPLEX_DATABASE_URL, or else SQLite in the home.",
)


@click.command(cls=Command)
@listening_options
@port_option
@click.option("--dashboard-port", type=click.IntRange(0, 65535), help="For Ray's dashboards. Default: like --port.")
@click.option(
    "--work-dir",
    type=click.Path(resolve_path=True, path_type=Path),
    default=".",
    help="Where jobs without a working_dir run. Default: here.",
)
@click.option("--namespace", help="For a server in a pod: put the workspace default there, and start no local nodes.")
@database_option
def server(
    host: str,
    port: int | None,
    dashboard_port: int | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    work_dir: Path,
    namespace: str | None,
    database_url: str | None,
) -> None:
    """Run the server. Clusters and jobs go on running when it ends."""
    from rayplex import daemon, server, tls

    daemon.require_server_extra()
    server.run(
        Home.current(),
        host,
        port,
        dashboard_port,
        tls.server_context(tls_cert, tls_key),
        work_dir,
        database_url,
        namespace,
    )


@click.command(cls=Command)
@click.option("--ray-address", default="127.0.0.1:6379", show_default=True, help="The head's GCS address.")
@listening_options
@click.option("--port", type=click.IntRange(0, 65535), default=8266, show_default=True)
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Holds the token that the server must present. It is made if it does not exist.",
)
def agent(
    ray_address: str, host: str, port: int, tls_cert: Path | None, tls_key: Path | None, token_file: Path
) -> None:
    """Run the agent beside a Ray head, for `rayplex cluster attach`. It reads the Ray token as `ray` does."""
    from rayplex import files, tls
    from rayplex.agent import main

    context, token = (
        tls.server_context(tls_cert, tls_key),
        read_token(token_file) if token_file.exists() else files.secret(token_file),
    )
    main.run(ray_address, token, host, port, context, lambda url: click.echo(f"The agent is listening at {url}"))


@click.command(cls=Command)
@click.option("--head", is_flag=True, help="Start a head, with no schedulable CPUs or GPUs.")
@click.option("--port", type=click.IntRange(0, 65535), default=6379, show_default=True, help="The head's GCS port.")
@click.option("--address", help="Start a worker that joins the head at this HOST:PORT.")
@click.option("--type", "node_type", help="A worker's node type. Default: from its CPUs and GPUs.")
@click.option(
    "--node-ip-address", help="This machine's address, as the other nodes reach it. Default: as Ray finds it."
)
@click.option("--cpus", type=click.IntRange(0), help="Default: all.")
@click.option("--gpus", type=click.IntRange(0), help="Default: all.")
@click.option("--object-store-memory", type=click.IntRange(80 * 2**20), help="In bytes. Default: as Ray chooses.")
@click.option("--resources", type=JsonObject('{"disk": 4}'), help="Custom resources, as JSON.")
@click.option("--labels", type=JsonObject('{"zone": "east"}'), help="Node labels, as JSON.")
def start(
    head: bool,
    port: int,
    address: str | None,
    node_type: str | None,
    node_ip_address: str | None,
    cpus: int | None,
    gpus: int | None,
    object_store_memory: int | None,
    resources: dict[str, Any] | None,
    labels: dict[str, Any] | None,
) -> None:
    """Run a head or a worker until Ctrl-C or SIGTERM. Every node needs the same RAY_AUTH_TOKEN."""
    from rayplex.agent import node
    from rayplex.core.nodes import NodeSpec, preload_setting

    if head == (address is not None):
        raise click.UsageError("Give either --head or --address.")
    if head and (node_type or cpus or gpus):
        raise click.UsageError("A head runs no jobs, so it takes no --type, --cpus or --gpus.")
    if node_type is not None:
        check_name("node type", node_type)
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    has_token = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ) or Path(
        "~/.ray/auth_token"
    ).expanduser().exists()
    if os.environ["RAY_AUTH_MODE"] == "token" and not has_token:
        raise click.UsageError("Set RAY_AUTH_TOKEN to one long random secret on every node, and for the agent.")
    spec = NodeSpec(
        node_type,
        folder=tempfile.mkdtemp(prefix="rpx", dir="/tmp") + "/ray",
        work_dir=str(Path.cwd()),
        cpus=0 if head else cpus,
        gpus=0 if head else gpus,
        object_store_memory=object_store_memory,
        resources=resources or {},
        labels=labels or {},
        gcs_address=address,
        gcs_port=port,
        ip_address=node_ip_address,
        preload=preload_setting(os.environ),
    )
    node.run(
        spec,
        lambda info: click.echo(f"Node {info.node_id} is in the cluster at {info.gcs_address}. Logs: {spec.folder}"),
    )
