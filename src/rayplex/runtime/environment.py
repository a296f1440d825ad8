"""What the fence adds to a job's runtime environment, and how to take it out again.

Two things travel there. The fence itself is the first of `py_modules`, which puts its loader first on `PYTHONPATH`.
The guard takes Ray's one slot for a worker set-up hook and calls the user's hook in turn; Ray fails a worker whose
hook fails or is missing, and that is what makes the fence fail closed.
"""

import re
import sys
from collections.abc import Mapping
from typing import Any

from .membership import METADATA_KEY, SLIVER, Membership

RuntimeEnv = dict[str, Any]

PACKAGE = "rayplex_fence"
GUARD = f"{PACKAGE}.private.guard.admit"

HOOK = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"
USER_HOOK = "RAYPLEX_USER_SETUP_HOOK"
MEMBERSHIP = "RAYPLEX_MEMBERSHIP"
"""Only a fenced driver puts this in a runtime environment, so a worker without it has an unfenced driver."""
SUPERVISOR = "RAYPLEX_SUPERVISOR"
"""The membership as the agent gives it to the job's supervisor, which passes it to the entrypoint."""
NODE_ID = "RAYPLEX_NODE_ID"
VIRTUAL_CLUSTER_ID = "VIRTUAL_CLUSTER_ID"

_OURS = (USER_HOOK, MEMBERSHIP, SUPERVISOR, NODE_ID)


def _with_env_vars(runtime_env: Mapping[str, Any], env_vars: Mapping[str, str]) -> RuntimeEnv:
    rest = {field: value for field, value in runtime_env.items() if field != "env_vars"}
    return {**rest, "env_vars": dict(env_vars)} if env_vars else rest


def without_env_vars(runtime_env: Mapping[str, Any], *names: str) -> RuntimeEnv:
    env_vars = runtime_env.get("env_vars") or {}
    return _with_env_vars(runtime_env, {name: value for name, value in env_vars.items() if name not in names})


def membership_in(runtime_env: Mapping[str, Any]) -> Membership | None:
    env_vars = runtime_env.get("env_vars") or {}
    encoded = env_vars.get(MEMBERSHIP) or env_vars.get(SUPERVISOR) or ""
    # Ray's dashboard may have redacted the value.
    return Membership.decode(encoded) if encoded.startswith("{") else None


def keep_fence(runtime_env: Mapping[str, Any], member: Membership) -> RuntimeEnv:
    """Mend a task's or actor's own runtime environment so that it overrides none of the fence that it inherits."""
    kept = without_env_vars(runtime_env, *_OURS)
    env_vars = kept.get("env_vars", {})
    if env_vars.get(HOOK, GUARD) != GUARD:
        env_vars.update({USER_HOOK: env_vars[HOOK], HOOK: GUARD})
    if "py_modules" in kept:
        kept["py_modules"] = [member.fence_uri, *(uri for uri in kept["py_modules"] or () if uri != member.fence_uri)]
    return kept


def warn_if_isolated(runtime_env: Mapping[str, Any]) -> None:
    """A worker that cannot even import the guard is failed by Ray, which tells a task's owner only that it died."""
    executable = runtime_env.get("py_executable") or ""
    if re.search(r"python[\d.]*(\s+-\w+)*\s+-[a-zBO]*[EIS]|PYTHONPATH|\benv\s+-i", executable):
        print(
            f"The py_executable {executable!r} may hide PYTHONPATH, and with it Rayplex's fence. "
            "A worker without the fence fails all its work.",
            file=sys.stderr,
        )


def add_fence(runtime_env: Mapping[str, Any], member: Membership, carrier: str) -> RuntimeEnv:
    """Fence a whole job. `carrier` is the variable that takes the membership: `SUPERVISOR` or `MEMBERSHIP`."""
    fenced = keep_fence({"py_modules": [], **runtime_env}, member)
    ours = {HOOK: GUARD, carrier: member.encode(), VIRTUAL_CLUSTER_ID: member.virtual_cluster_id}
    return _with_env_vars(fenced, {**fenced.get("env_vars", {}), **ours})


def fence_submission(request: Mapping[str, Any], member: Membership) -> dict[str, Any]:
    """A request to Ray's Jobs API, changed so that the job starts on a member and inside the fence."""
    return {
        **request,
        "metadata": {**(request.get("metadata") or {}), METADATA_KEY: member.encode()},
        "runtime_env": add_fence(request.get("runtime_env") or {}, member, SUPERVISOR),
        "entrypoint_resources": {**(request.get("entrypoint_resources") or {}), member.tag: SLIVER},
    }


def remove_fence(runtime_env: Mapping[str, Any], member: Membership) -> RuntimeEnv:
    """The runtime environment as the user wrote it."""
    env_vars = dict(runtime_env.get("env_vars") or {})
    if env_vars.get(HOOK) == GUARD:
        del env_vars[HOOK]
    if USER_HOOK in env_vars:
        env_vars[HOOK] = env_vars[USER_HOOK]
    if env_vars.get(VIRTUAL_CLUSTER_ID) == member.virtual_cluster_id:
        del env_vars[VIRTUAL_CLUSTER_ID]
    plain = without_env_vars(_with_env_vars(runtime_env, env_vars), *_OURS)
    if modules := [uri for uri in plain.pop("py_modules", None) or () if uri != member.fence_uri]:
        plain["py_modules"] = modules
    return plain
