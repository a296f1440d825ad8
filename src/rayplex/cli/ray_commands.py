"""Adds the virtual cluster commands to the stock `ray` command, which has no plug-in mechanism of its own."""

import functools
from collections.abc import Callable
from typing import Any

import click

from rayplex.cli import vcluster
from rayplex.cli.job import placement_options

RESOURCE = "vclusters"

PlaceJobs = Callable[[str | None, dict[str, int] | None], None]


def extend(ray: click.Group, place_jobs: PlaceJobs) -> None:
    """Commands that this Ray lacks, as without `ray[default]`, or has already, as ant-ray does, are left alone."""
    if "vcluster" in ray.commands:
        return
    ray.add_command(vcluster.vcluster)
    for name, ours in (("list", vcluster.list_), ("get", vcluster.get)):
        if stock := ray.commands.get(name):
            _add_resource(stock, ours)
    if isinstance(jobs := ray.commands.get("job"), click.Group):
        _add_placement(jobs.commands["submit"], place_jobs)


def _add_resource(stock: click.Command, ours: click.Command) -> None:
    """Hand `ray list` or `ray get` over to our command when its resource is `vclusters`."""
    make_stock_context = stock.make_context

    def make_context(info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any) -> Any:
        with_value = {name for each in ours.params if not getattr(each, "is_flag", True) for name in each.opts}
        for index, word in enumerate(args):
            if not word.startswith("-") and (index == 0 or args[index - 1] not in with_value):
                if word == RESOURCE:
                    return ours.make_context(f"{info_name} {RESOURCE}", args[:index] + args[index + 1 :], parent)
                break
        return make_stock_context(info_name, args, parent, **extra)

    stock.make_context = make_context  # type: ignore[method-assign]


def _add_placement(submit: click.Command, place_jobs: PlaceJobs) -> None:
    stock_submit = submit.callback
    assert stock_submit is not None

    @functools.wraps(stock_submit)
    def submit_in_place(virtual_cluster_id: str | None, replica_sets: dict[str, int] | None, **options: Any) -> Any:
        if virtual_cluster_id is None and replica_sets is None:
            return stock_submit(**options)
        place_jobs(virtual_cluster_id, replica_sets)
        try:
            return stock_submit(**options)
        except (RuntimeError, ValueError, ConnectionError) as error:
            raise click.ClickException(" ".join(str(error).split())) from error

    submit.callback = submit_in_place
    placement_options(submit)
