"""The client."""

from rayplex.client.clusters import ClusterCalls
from rayplex.client.jobs import JobCalls
from rayplex.client.retention import RetentionCalls
from rayplex.client.services import ServiceCalls
from rayplex.client.tenancy import TenancyCalls
from rayplex.client.virtual_clusters import VirtualClusterCalls


class Client(ClusterCalls, VirtualClusterCalls, JobCalls, ServiceCalls, TenancyCalls, RetentionCalls):
    """A client of one workspace and one cluster in it. A request that fails raises a subclass of `RayplexError`.

    `address` is a server's address or a cluster endpoint. Without it and `token`, the client uses the variables that
    `rayplex env` prints, and failing those the server that `rayplex up` started.
    """
