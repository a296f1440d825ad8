"""Adds the job's tag to every task, actor and bundle, and its prefix to every namespace. Ray does the rest.

The tag goes in here, below `.options()`, because an actor that names any resource there holds a CPU for life.
"""

import functools
import json
from typing import Any

from ray._raylet import CoreWorker
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from ..environment import keep_fence, warn_if_isolated
from ..helpers import is_helper
from ..membership import HEAD_RESOURCE, SLIVER, Membership, without_tags
from . import identity

# Where Ray passes, by position, the arguments that we change.
TASK_RESOURCES, TASK_STRATEGY, TASK_RUNTIME_ENV = 5, 9, 11
ACTOR_CLASS, ACTOR_RESOURCES, ACTOR_PLACEMENT_RESOURCES, ACTOR_NAMESPACE = 1, 5, 6, 10


@functools.lru_cache(maxsize=256)
def _keeping_fence(runtime_env_info: str, member: Membership) -> str:
    info = json.loads(runtime_env_info)
    if not info.get("serializedRuntimeEnv"):
        return runtime_env_info
    runtime_env = keep_fence(json.loads(info["serializedRuntimeEnv"]), member)
    warn_if_isolated(runtime_env)
    info["serializedRuntimeEnv"] = json.dumps(runtime_env, sort_keys=True)
    if "py_modules" in runtime_env:
        info.setdefault("uris", {})["pyModulesUris"] = runtime_env["py_modules"]
    return json.dumps(info)


class FencedCoreWorker(CoreWorker):  # type: ignore[misc]
    """Work that is scheduled into a placement group gets no tag: its bundle has one."""

    membership: Membership | None = None

    def submit_task(self, *args: Any) -> Any:
        member = self.membership or identity.current()
        if member is None:
            return CoreWorker.submit_task(self, *args)
        call = list(args)
        if not isinstance(call[TASK_STRATEGY], PlacementGroupSchedulingStrategy):
            call[TASK_RESOURCES] = {**call[TASK_RESOURCES], member.tag: SLIVER}
        if call[TASK_RUNTIME_ENV] != "{}":
            call[TASK_RUNTIME_ENV] = _keeping_fence(call[TASK_RUNTIME_ENV], member)
        return CoreWorker.submit_task(self, *call)

    def create_actor(self, *args: Any, **options: Any) -> Any:
        call = list(args)
        if member := identity.current():
            if call[ACTOR_NAMESPACE]:
                call[ACTOR_NAMESPACE] = member.prefix + call[ACTOR_NAMESPACE]
            if is_helper(call[ACTOR_CLASS].module_name, call[ACTOR_CLASS].class_name):
                call[ACTOR_RESOURCES], call[ACTOR_PLACEMENT_RESOURCES] = {HEAD_RESOURCE: SLIVER}, {}
                options.update(scheduling_strategy="DEFAULT", label_selector=None, extension_data="0")
            elif not isinstance(options["scheduling_strategy"], PlacementGroupSchedulingStrategy):
                call[ACTOR_RESOURCES] = {**call[ACTOR_RESOURCES], member.tag: SLIVER}
                if call[ACTOR_PLACEMENT_RESOURCES]:
                    call[ACTOR_PLACEMENT_RESOURCES] = {**call[ACTOR_PLACEMENT_RESOURCES], member.tag: SLIVER}
            options["serialized_runtime_env_info"] = _keeping_fence(options["serialized_runtime_env_info"], member)
        return super().create_actor(*call, **options)

    def create_placement_group(self, name: str, bundles: list[dict[str, float]], *args: Any) -> Any:
        if member := identity.current():
            bundles = [{**bundle, member.tag: SLIVER} for bundle in bundles]
        return super().create_placement_group(name, bundles, *args)

    def get_named_actor_handle(self, name: str, namespace: str) -> Any:
        """An empty namespace means the job's own, which has the prefix already."""
        member = identity.current()
        return super().get_named_actor_handle(name, member.prefix + namespace if member and namespace else namespace)

    def list_named_actors(self, all_namespaces: bool) -> list[tuple[str, str]]:
        member = identity.current()
        prefix = member.prefix if member else ""
        actors = super().list_named_actors(all_namespaces)
        return [(space.removeprefix(prefix), name) for space, name in actors if space.startswith(prefix)]

    def resource_ids(self) -> dict[str, Any]:
        return without_tags(super().resource_ids())
