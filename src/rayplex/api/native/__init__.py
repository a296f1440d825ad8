"""The native API: one module for each kind of thing, with its bodies and its routes."""

from fastapi import APIRouter

from rayplex.api.native import accounting, clusters, jobs, nodes, packages, virtual_clusters

MODULES = (jobs, virtual_clusters, clusters, nodes, accounting, packages)

router = APIRouter(prefix="/api/v1")
for module in MODULES:
    router.include_router(module.router)
