"""Who may look at Ray's dashboard of a cluster, and at what of it."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field

from yarl import URL

from rayplex.backends.kuberay.rayjobs import RayJobBackend
from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.head_link import head_of
from rayplex.control.link import Answer
from rayplex.control.passes import Passes
from rayplex.control.people import People
from rayplex.core.access import User
from rayplex.core.errors import ForbiddenError, UnauthorizedError

TICKET_S, SESSION_S = 60, 12 * 3600
_MOST_PASSES = 10_000
# Some of the rest of Ray's GET routes act on the cluster, such as those that attach a profiler.
_READS = re.compile(
    r"|index\.html|favicon\.ico|static/.+|nodes(/.*)?|logical/.+|events|timezone|usage_stats_enabled"
    r"|api/(version|cluster_status|grafana_health|prometheus_health|jobs/.*|data/.+|train/.+|serve/applications/)"
    r"|api/v0/(actors|cluster_events|cluster_metadata|jobs|logs|nodes|objects|placement_groups|platform_events"
    r"|runtime_env_redaction|runtime_envs|tasks|workers)(/\w+)?"
)


@dataclass(frozen=True)
class _Pass:
    token: str = field(repr=False)
    """Checked at each request, so that a pass ends with its token."""
    cluster_uid: str


class Dashboards:
    """A browser trades a one-time ticket for a session. Both are for one cluster, and end with the server."""

    def __init__(self, people: People, clusters: Clusters, public_url: str | None) -> None:
        """`public_url` is where a proxy offers the dashboards' port, if one does."""
        self._public_url = public_url
        self._people = people
        self._clusters = clusters
        self._tickets: Passes[_Pass] = Passes(TICKET_S, _MOST_PASSES)
        self._sessions: Passes[_Pass] = Passes(SESSION_S, _MOST_PASSES)

    def open_to(self, user: User, workspace: str, name: str) -> LiveCluster:
        cluster = self._clusters.get(user, workspace, name)
        cluster.rights(user).require_whole_sight()
        return cluster

    async def ticket(self, token: str, workspace: str, name: str) -> str:
        cluster = self.open_to(self._people.authenticate(token), workspace, name)
        if cluster.backend.has_agent:
            await cluster.connection.require()
        return self._tickets.issue(_Pass(token, cluster.record.uid))

    def url(self, server_url: str, port: int, workspace: str, name: str) -> str:
        """`server_url` is how the caller has reached the server, and `port` where it serves dashboards."""
        origin = self._public_url or str(URL(server_url).origin().with_port(port))
        return f"{origin.rstrip('/')}/w/{workspace}/c/{name}/"

    def session(self, ticket: str) -> str:
        return self._sessions.issue(_valid(self._tickets.redeem(ticket)))

    def token_of(self, session: str | None, workspace: str, name: str) -> str:
        found, cluster = self._sessions.get(session or ""), self._clusters.find(workspace, name)
        return _valid(found if found and cluster and found.cluster_uid == cluster.record.uid else None).token

    async def read(
        self, user: User, workspace: str, name: str, path: str, query: str
    ) -> AbstractAsyncContextManager[Answer]:
        cluster = self.open_to(user, workspace, name)
        if not (_READS.fullmatch(path) and re.fullmatch(r"[\w.:@+=~/-]*", path, re.ASCII)) or ".." in path:
            raise ForbiddenError("That part of Ray's dashboard is not served: the proxy only reads.")
        target = f"{path}?{query}" if query else path
        if isinstance(cluster.backend, RayJobBackend):
            return _from_its_head(cluster.backend, cluster.record.uid, target)
        return (await cluster.connection.require()).agent.dashboard(target)


@asynccontextmanager
async def _from_its_head(backend: RayJobBackend, owner: str, target: str) -> AsyncIterator[Answer]:
    async with head_of(backend, owner) as head, head.dashboard(target) as answer:
        yield answer


def _valid(found: _Pass | None) -> _Pass:
    if found is None:
        raise UnauthorizedError("That needs a token, or a new link from `rayplex cluster dashboard`.")
    return found
