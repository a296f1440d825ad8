"""The set-up hook of every worker in a job. Ray fails the worker, and its work, if this raises."""

import json
import os
import time
from typing import Any, NoReturn

from ray import JobID
from ray._private.runtime_env.setup_hook import load_and_execute_setup_hook
from ray._private.worker import global_worker
from ray.runtime_context import RuntimeContext
from ray.runtime_env import RuntimeEnv

from .. import environment
from ..membership import KV_NAMESPACE, Membership, secrets_key
from .submission import FencedCoreWorker

# Ray keeps a supervisor's niceness from the job only if it named no entrypoint resources, and ours all name a tag.
_SUPERVISOR_ONLY = (environment.SUPERVISOR, "RAY_worker_niceness")


class FenceError(RuntimeError):
    pass


def admit() -> None:
    if not isinstance(global_worker.core_worker, FencedCoreWorker):
        _refuse(
            "Rayplex's fence did not load in this worker, so its work could leave the virtual cluster. "
            "Let its Python read PYTHONPATH and sitecustomize: no -E, -I or -S in py_executable."
        )
    os.environ[environment.NODE_ID] = global_worker.node.node_id
    _load_secrets()
    if environment.SUPERVISOR in os.environ:
        _prepare_supervisor()
    elif environment.MEMBERSHIP not in os.environ:
        _refuse(
            "This job's driver runs without Rayplex's fence, so its work is refused. Keep the PYTHONPATH that the job "
            "is given (add to it with PYTHONPATH=$PYTHONPATH:...), and do not start Python with -E or -I."
        )
    elif (user_hook := os.environ.get(environment.USER_HOOK)) and (error := load_and_execute_setup_hook(user_hook)):
        raise RuntimeError(error)


def _load_secrets() -> None:
    encoded = os.environ.get(environment.SUPERVISOR) or os.environ.get(environment.MEMBERSHIP)
    if encoded and (member := Membership.decode(encoded)).has_secrets:
        key = secrets_key(member.ray_submission_id or "").encode()
        os.environ.update(json.loads(global_worker.gcs_client.internal_kv_get(key, KV_NAMESPACE.encode()) or "{}"))


def _refuse(reason: str) -> NoReturn:
    # Ray gives an actor's owner the reason, but a task's only "the worker died"; this puts it in the job's log.
    job_id = JobID.from_hex(os.environ["RAY_JOB_ID"])
    global_worker.core_worker.push_error(job_id, "rayplex_fence", reason, time.time())
    raise FenceError(reason)


def _prepare_supervisor() -> None:
    """The supervisor gives the entrypoint its own variables, and its runtime environment as the job's."""
    os.environ[environment.MEMBERSHIP] = os.environ.pop(environment.SUPERVISOR)

    def runtime_env_for_driver(context: Any) -> dict[str, Any]:
        own = RuntimeEnv.deserialize(global_worker.runtime_env)
        return environment.without_env_vars(own, *_SUPERVISOR_ONLY)

    RuntimeContext.runtime_env = property(runtime_env_for_driver)
    # Only a supervisor needs the modules that this imports.
    from . import supervisor

    supervisor.install()
