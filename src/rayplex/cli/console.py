"""`rayplex console`."""

import webbrowser

import click

from rayplex.cli.base import Command, with_workspace
from rayplex.client import Client


@click.command(cls=Command)
@click.option("--print-url", is_flag=True, help="Only print the link.")
@with_workspace
def console(client: Client, print_url: bool) -> None:
    """Open the web console, signed in. The link works once, within five minutes."""
    click.echo(link := client.get_console_link())
    if not print_url and not webbrowser.open(link):
        click.echo("No browser was found. Open that link in one, within five minutes.", err=True)
