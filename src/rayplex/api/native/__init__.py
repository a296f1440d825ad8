"""The native API: one module for each kind of thing, with its bodies and its routes."""

from fastapi import APIRouter

from rayplex.api.native import (
    accounting,
    clusters,
    console,
    jobs,
    nodes,
    packages,
    people,
    retention,
    runs,
    services,
    tasks,
    virtual_clusters,
    workspaces,
)

MODULES = (
    jobs,
    virtual_clusters,
    clusters,
    nodes,
    accounting,
    packages,
    tasks,
    runs,
    services,
    workspaces,
    people,
    console,
    retention,
)

router = APIRouter(prefix="/api/v1")
for module in MODULES:
    router.include_router(module.router)
