"""The cluster's nodes. Ray remembers a thousand dead ones, so each of those is asked for once, not at every look."""

from dataclasses import replace

from rayplex.agent.private.cluster import RayCluster, RayNode

MOST_DEAD = 1000


class Roster:
    def __init__(self, ray: RayCluster) -> None:
        self._ray = ray
        self._has_looked = False
        self.alive: dict[str, RayNode] = {}
        self.dead: dict[str, RayNode] = {}

    async def refresh(self) -> None:
        alive = {node.id: node for node in await self._ray.nodes()}
        gone = {each: replace(node, alive=False) for each, node in self.alive.items() if each not in alive}
        if gone or not self._has_looked:
            # Only Ray's record says why a node ended.
            gone.update({node.id: node for node in await self._ray.nodes(only=gone, alive=False)})
            self.dead = dict([*self.dead.items(), *gone.items()][-max(MOST_DEAD, len(gone)) :])
        for node_id in alive:
            self.dead.pop(node_id, None)
        self.alive, self._has_looked = alive, True
