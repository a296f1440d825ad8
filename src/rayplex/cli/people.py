"""`rayplex user`, `token` and `secret`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import click

from rayplex.cli.base import FILE, Group, confirm, with_workspace, yes_option
from rayplex.cli.output import echo_data, echo_rows, format_option, local_time
from rayplex.client import Client, Token
from rayplex.client.tenancy_models import Role

_ROLES = get_args(Role)
_MOST_BYTES = 2**17


@click.group(cls=Group)
def user() -> None:
    """Users, and their role in each workspace."""


@user.command("create")
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(_ROLES, case_sensitive=False),
    default="member",
    show_default=True,
    help="In the workspace.",
)
@click.option("--server-admin", is_flag=True, help="An admin of all workspaces, who also makes workspaces and users.")
@format_option
@with_workspace
def create_user(client: Client, name: str, role: Role, server_admin: bool, output_format: str) -> None:
    """Create a user, and print their first token."""
    client.create_user(name, {str(client.address.workspace): role}, server_admin=server_admin)
    click.echo(f"User '{name}' created, as {role} of {client.address.workspace}.", err=True)
    _echo_token(client, client.create_token(name), output_format)


@user.command()
@click.argument("name")
@click.argument("role", type=click.Choice([*_ROLES, "none"], case_sensitive=False))
@with_workspace
def role(client: Client, name: str, role: Role) -> None:
    """Set a user's role in the workspace."""
    client.set_role(name, role if role in _ROLES else None)
    click.echo(f"The role of '{name}' in {client.address.workspace} is now {role}")


@user.command("list")
@format_option
@with_workspace
def list_users(client: Client, output_format: str) -> None:
    """List the users who share a workspace with you."""
    echo_rows(list(map(asdict, client.list_users())), output_format, "No users")


@user.command()
@format_option
@with_workspace
def whoami(client: Client, output_format: str) -> None:
    """Show whose token is in use."""
    echo_rows([asdict(client.whoami())], output_format, "")


@user.command("delete")
@click.argument("name")
@yes_option
@with_workspace
def delete_user(client: Client, name: str, yes: bool) -> None:
    """Revoke all of a user's tokens and roles. Their jobs, tasks and secrets stay."""
    confirm(yes, f"Delete the user {name}? The schedules that they published will fail.")
    client.delete_user(name)
    click.echo(f"User '{name}' deleted")


@click.group(cls=Group)
def token() -> None:
    """Tokens for the API."""


@token.command("create")
@click.option("--user", "user_name", help="Default: you.")
@click.option("--label", default="", help="What it is for.")
@format_option
@with_workspace
def create_token(client: Client, user_name: str | None, label: str, output_format: str) -> None:
    """Print a new token. It is shown this once."""
    _echo_token(client, client.create_token(user_name, label=label), output_format)


@token.command("list")
@format_option
@with_workspace
def list_tokens(client: Client, output_format: str) -> None:
    """List your tokens or, for a server admin, everyone's."""
    rows = [{**asdict(each), "created": local_time(each.created_ms)} for each in client.list_tokens()]
    echo_rows(rows, output_format, "No tokens", ("id", "user_name", "label", "created"))


@token.command()
@click.argument("token_id", metavar="ID")
@with_workspace
def revoke(client: Client, token_id: str) -> None:
    """Revoke a token, by the id that `token list` shows."""
    client.revoke_token(token_id)
    click.echo(f"Token '{token_id}' revoked")


@click.group(cls=Group)
def secret() -> None:
    """Values that a job or task names with --secret, and gets as environment variables."""


@secret.command("set")
@click.argument("name")
@click.option("--from-file", type=FILE, help="Default: standard input, or a prompt.")
@click.option("--shared/--private", default=None, help="Whether all members may use it. Default: private.")
@with_workspace
def set_secret(client: Client, name: str, from_file: Path | None, shared: bool | None) -> None:
    """Store a secret, less any line break at its end. The value is never an argument, which others could see."""
    if "=" in name:
        raise click.UsageError("Give only the name, and the value on standard input.")
    if from_file is None and sys.stdin.isatty():
        value = click.prompt(name, hide_input=True, err=True)
    else:
        with click.open_file(str(from_file or "-"), "rb") as file:
            try:
                value = file.read(_MOST_BYTES).decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError:
                raise click.UsageError("The value is not text in UTF-8.") from None
    click.echo(f"Secret '{client.set_secret(name, value, shared=shared).name}' stored")


@secret.command("list")
@format_option
@with_workspace
def list_secrets(client: Client, output_format: str) -> None:
    """List the secrets that you may use."""
    rows = [{**asdict(each), "updated": local_time(each.updated_ms)} for each in client.list_secrets()]
    echo_rows(rows, output_format, "No secrets", ("name", "owner", "shared", "updated"))


@secret.command("delete")
@click.argument("name")
@with_workspace
def delete_secret(client: Client, name: str) -> None:
    """Delete a secret. Jobs that run keep it."""
    client.delete_secret(name)
    click.echo(f"Secret '{name}' deleted")


def _echo_token(client: Client, new: Token, output_format: str) -> None:
    if output_format in ("json", "yaml"):
        echo_data([asdict(new)], output_format)
        return
    click.echo(
        f"Token {new.id} is shown only now. Use it as RAYPLEX_TOKEN, with RAYPLEX_ADDRESS={client.address.server}",
        err=True,
    )
    click.echo(new.token)
