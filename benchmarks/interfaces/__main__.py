"""`python -m benchmarks.interfaces 'usage|job list'` runs a part of the suite, and installs nothing."""

import click

from benchmarks import interfaces
from benchmarks.measuring import HEADING


@click.command()
@click.argument("pattern", default="")
@click.option("--kind", "kinds", type=click.Choice(list(interfaces.KINDS)), multiple=True, help="Default: all.")
@click.option("--seed", type=int, help="Default: a new one.")
@click.option("--worst", default=10, show_default=True, help="How many of the slowest to show.")
def main(pattern: str, kinds: tuple[str, ...], seed: int | None, worst: int) -> None:
    """Time the commands, routes, calls and pages whose names match PATTERN, a regular expression."""
    print(HEADING)
    interfaces.run(pattern, list(kinds), seed, worst)


main()
