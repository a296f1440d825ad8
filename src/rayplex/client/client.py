"""The client."""

from rayplex.client.clusters import ClusterCalls
from rayplex.client.jobs import JobCalls
from rayplex.client.virtual_clusters import VirtualClusterCalls


class Client(ClusterCalls, VirtualClusterCalls, JobCalls):
    """A client of one cluster. Every method raises a subclass of `RayplexError` when the request fails.

    `address` is a server's address or a cluster endpoint. Without it and `token`, the client uses the variables that
    `rayplex env` prints, and failing those the server that `rayplex up` started.
    """
