"""Worker nodes, and the machines that they run on."""

from fastapi import APIRouter

from rayplex.api.requests import CLUSTER, Body, Deadline, Limit, MyRights, TheCluster
from rayplex.core.scheduling.node_states import NodeState

router = APIRouter()


class Cordon(Body):
    deadline_s: Deadline = None


@router.get(CLUSTER + "/nodes")
async def list_nodes(
    the: TheCluster, rights: MyRights, virtual_cluster_id: str | None = None, limit: Limit = 100
) -> list[NodeState]:
    """Those that drain come first."""
    return the.partition.nodes(rights, virtual_cluster_id, limit)


@router.put(CLUSTER + "/cordons/{machine:path}", status_code=204)
async def cordon_machine(the: TheCluster, rights: MyRights, machine: str, cordon: Cordon) -> None:
    """Drain the machine's nodes, and give them no work until it is uncordoned."""
    await the.partition.cordon(rights, machine, cordon.deadline_s)


@router.delete(CLUSTER + "/cordons/{machine:path}", status_code=204)
async def uncordon_machine(the: TheCluster, rights: MyRights, machine: str) -> None:
    await the.partition.uncordon(rights, machine)
