"""One module for each part of the console. Importing one enters its pages and actions in the table of URLs."""

from rayplex.console.pages import (
    admin,
    clusters,
    jobs,
    publishing,
    resizing,
    runs,
    services,
    signing_in,
    tasks,
    timeline,
    usage,
    virtual_clusters,
    workspaces,
)
from rayplex.console.routing import ENDPOINTS

__all__ = [
    "ENDPOINTS",
    "admin",
    "clusters",
    "jobs",
    "publishing",
    "resizing",
    "runs",
    "services",
    "signing_in",
    "tasks",
    "timeline",
    "usage",
    "virtual_clusters",
    "workspaces",
]
