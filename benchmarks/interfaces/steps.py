"""Stories: what is timed, with what has to happen in between. Each leaves the site about as it found it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.interfaces.site import Site, wait_until
from rayplex.client import ClusterSpec, WorkerGroup

NEEDS_KUBERNETES = "needs Kubernetes"
SPEC = ClusterSpec([WorkerGroup("a", 1, 2)])


@dataclass(frozen=True)
class Step:
    name: str
    """As the product lists it."""
    variant: str
    prepare: Callable[[Site], Callable[[], object]]
    """Gives what is timed, which returns the answer and raises if that is a refusal."""


Between = Callable[[Site], object]
Story = Sequence[Step | Between]


@dataclass(frozen=True)
class Interface:
    title: str
    names: list[str]
    """All that the product has."""
    stories: list[Story]
    excuses: Mapping[str, str]
    """Why names that match each pattern are not timed."""


def about(**names: Any) -> Between:
    """The following steps are about these."""
    return lambda site: site.names.update(site.filled(names))


def cluster_settles(site: Site) -> None:
    wait_until(lambda: not site.aimed.get_cluster().in_transition)


def cluster_goes(site: Site) -> None:
    list(site.aimed.watch_cluster())


def drain_ends(site: Site) -> None:
    wait_until(lambda: not site.client.get_virtual_cluster(site.names["new"]).replica_sets)


def run_ends(site: Site) -> None:
    """The following steps are about its cluster."""
    site.names["cluster"] = site.client.wait_for_run(site.names["task"], timeout=60).cluster


def newest_token(site: Site) -> None:
    site.names["token"] = site.client.list_tokens()[-1].id


def attach(site: Site) -> None:
    site.names["cluster"] = site.names["new"]
    site.aimed.attach_cluster(site.names["agent"], "token")


def delete_cluster(site: Site) -> None:
    site.aimed.delete_cluster()
    cluster_goes(site)


def suspended_run(site: Site) -> None:
    """Of a new task with clusters of its own. Once it is resumed it fails, since no node can start."""
    task = site.names["task"] = site.names["new"]
    site.client.publish_task(task, site.folder / "main.py", target=SPEC, rayjob_config={"suspend": True})
    site.client.run_task(task)
    wait_until(lambda: site.client.get_run(task).deployment_status == "Suspended")


def delete_task(site: Site) -> None:
    site.client.delete_task(site.names["task"])
