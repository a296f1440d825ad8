"""The `rayplex` command."""

import click

from rayplex import __version__
from rayplex.cli import cluster, foreground, job, local, vcluster
from rayplex.cli.base import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="rayplex")
def cli() -> None:
    """Share one Ray cluster between many teams. Start with `rayplex up`."""


for command in (
    *(local.up, local.down, local.status, local.env),
    *(vcluster.vcluster, job.job, cluster.cluster),
    *(foreground.server, foreground.agent, foreground.node),
):
    cli.add_command(command)
