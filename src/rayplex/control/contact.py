"""Keeps the server in touch with one cluster: follows its backend, dials its agent, and passes on what they say."""

import logging

from rayplex.control.agent_link import AgentLink, Connected
from rayplex.control.cluster import LiveCluster
from rayplex.core.agent_versions import AgentTooOldError
from rayplex.core.clusters import AgentAddress, Cluster, ClusterStatus
from rayplex.core.errors import ForbiddenError, UnavailableError
from rayplex.core.names import PRIMARY

SAFETY_NET_S = 30

logger = logging.getLogger(__name__)


class Contact:
    def __init__(self, cluster: LiveCluster, epoch: int) -> None:
        self._cluster = cluster
        self._epoch = epoch
        self._news = 0

    async def note_ray_ended(self) -> None:
        cluster = self._cluster
        if not cluster.backend.has_agent:
            return
        self._disconnect(cluster.why_no_link())
        await cluster.desk.stored()
        cluster.jobs.fail_running()
        cluster.desk.now().observe([], complete=True)
        if not cluster.record.attached:
            cluster.partition.releases.note_ray_ended()
        await cluster.desk.stored()

    async def follow_backend(self) -> None:
        cluster = self._cluster

        def note() -> None:
            seen = cluster.backend.observe(cluster.record)
            if seen and seen.status is ClusterStatus.READY:
                cluster.start_failure = None
            if seen:
                cluster.desk.meter_pods(seen.workers, cluster.record.spec.worker_groups)
            self._news += 1
            cluster.changed.notify()

        await cluster.backend.changes(cluster.record).until(note)

    async def stay_connected(self) -> None:
        cluster = self._cluster
        while True:
            seen, news = cluster.record, self._news
            try:
                address = None if seen.suspended else await cluster.backend.reach_agent(seen)
                if address:
                    await self._listen_to(address)
            except (UnavailableError, ForbiddenError) as error:
                if not cluster.record.halting and str(error) != cluster.link_failure:
                    logger.warning("Cluster %s: %s", cluster.record.name, error)
                cluster.link_failure = str(error)
            else:
                if address is None:
                    await self._note_no_head(seen)
                    # A backend that observes nothing cannot announce the head either.
                    must_poll = seen.starting and cluster.backend.observe(seen) is None
                    if seen is cluster.record and news == self._news:
                        await cluster.changed.wait(cluster.backend.redial_s if must_poll else SAFETY_NET_S)
                    continue
            await cluster.changed.wait(cluster.backend.redial_s)

    async def _note_no_head(self, seen: Cluster) -> None:
        cluster = self._cluster
        cluster.link_failure = None
        await self.note_ray_ended()
        is_new = seen is cluster.record and seen.phase is ClusterStatus.READY and not cluster.head_lost
        if is_new and cluster.backend.head_has_ended(seen):
            cluster.head_lost = True
            cluster.desk.now().board.note(PRIMARY, "The head has ended.")
            cluster.changed.notify()

    async def _listen_to(self, address: AgentAddress) -> None:
        cluster = self._cluster
        link, problem = AgentLink(address, self._epoch), None
        try:
            await self._listen(link)
        except AgentTooOldError as error:
            problem = cluster.link_failure = str(error)
        finally:
            self._disconnect(cluster.why_no_link() if cluster.record.halting else problem)
            await link.close()

    async def _listen(self, link: AgentLink) -> None:
        cluster = self._cluster
        first = True
        async for ray, reports, demand in link.nodes():
            if first or reports or demand:
                known = set(cluster.partition.tree.nodes) if first else set()
                scheduler = cluster.desk.now()
                scheduler.observe(reports, complete=first)
                scheduler.observe_demand(demand, complete=first)
                cluster.fleet.note_retirements(reports)
            if first:
                cluster.desk.account_for_downtime(known)
                cluster.desk.board.ray_session = None if cluster.record.halting else ray.session
                cluster.head_lost, cluster.link_failure = False, None
                cluster.connection.set(Connected(link, ray))
            first = False

    def _disconnect(self, problem: str | None) -> None:
        cluster = self._cluster
        cluster.desk.now().board.ray_session = None
        cluster.connection.set(None, problem)
