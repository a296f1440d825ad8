import pytest

from rayplex.core.ray_versions import installed_ray, release_of
from rayplex.runtime.forking.launch import _WORKERS_FORK_FROM

needs_forked_workers = pytest.mark.skipif(
    release_of(installed_ray()) < _WORKERS_FORK_FROM, reason="only drivers are forked on this Ray, as on Python 3.10"
)
