"""`rayplex backup` and `restore`."""

import os
import sys
import tempfile
from pathlib import Path

import click

from rayplex.cli.base import Command
from rayplex.cli.foreground import database_option
from rayplex.cli.output import local_time
from rayplex.home import Home

_STREAM = Path("-")


@click.command(cls=Command)
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path))
@database_option
def backup(file: Path, database_url: str | None) -> None:
    """Write this home's database, packages, logs and keys to FILE, a .tar.gz, or to standard output with `-`.

    The server may be running. Keep the file private: it holds the admin's token and the key of the secrets.
    """
    from rayplex import daemon

    daemon.require_server_extra()
    from rayplex import backups

    home = Home.current()
    if file == _STREAM:
        if sys.stdout.isatty():
            raise click.UsageError("A backup is binary. Redirect the output to a file.")
        outside = backups.back_up(home, database_url, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        if file.exists():
            raise click.ClickException(f"{file} already exists. Choose another name.")
        if not file.parent.is_dir():
            raise click.ClickException(f"The folder {file.parent} does not exist.")
        # Only a whole backup ever has the name.
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=f".{file.name}.") as folder:
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as output:
                outside = backups.back_up(home, database_url, output)
                output.flush()
                os.fsync(output.fileno())
            Path(output.name).replace(file)
        click.echo(f"Backed up {home.path} to {file} ({file.stat().st_size / 1e6:.1f} MB).")
    for each in outside:
        click.echo(f"Not in the backup: {each}.", err=True)


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@database_option
def restore(file: Path, database_url: str | None) -> None:
    """Fill a new home, and an empty database, from a backup. `-` reads standard input."""
    from rayplex import daemon

    daemon.require_server_extra()
    from rayplex import backups, checkup

    home = Home.current()
    with click.open_file(str(file), "rb") as source:
        manifest = backups.restore(home, database_url, source)
    made = local_time(int(str(manifest["created_ms"])))
    click.echo(f"Restored the backup of {made} into {home.path}. `rayplex up` or `rayplex server` starts it.")
    for finding in checkup.of_database(home, database_url):
        if finding.remedy:
            click.echo(f"{finding.found} {finding.remedy}", err=True)
