"""Published tasks: code, and how to run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from rayplex.core import admission
from rayplex.core.clusters import ClusterSpec, check_spec
from rayplex.core.errors import NotFoundError
from rayplex.core.jobs import JobRequest
from rayplex.core.names import check_name, invalid
from rayplex.core.policy import ReplicaSets
from rayplex.core.rayjobs import config
from rayplex.core.runtime_envs import UPLOADED, uploaded_packages
from rayplex.core.workspaces import KUBERAY

KEPT_VERSIONS = 5
MAX_NAME_LENGTH = 63
MAX_ARCHIVES = 100


class Overlap(str, Enum):
    """What a schedule does while an earlier run has not finished."""

    SKIP = "skip"
    QUEUE = "queue"
    REPLACE = "replace"
    ALLOW = "allow"


@dataclass(frozen=True)
class Schedule:
    cron: str
    timezone: str = "UTC"
    overlap: Overlap = Overlap.SKIP


@dataclass(frozen=True)
class Binding:
    cluster: str
    uid: str
    virtual_cluster_id: str | None = None
    replica_sets: ReplicaSets | None = None
    bound_ms: int = 0


@dataclass(frozen=True)
class Archive:
    filename: str
    package: str


@dataclass(frozen=True)
class Definition:
    """It has either a `binding` or the spec of a `managed` cluster."""

    package: str
    entrypoint: str
    archives: Sequence[Archive] = ()
    runtime_env: Mapping[str, Any] = field(default_factory=dict)
    rayjob_config: Mapping[str, Any] = field(default_factory=dict)
    secrets: Sequence[str] = ()
    binding: Binding | None = None
    managed: ClusterSpec | None = None
    schedule: Schedule | None = None

    @property
    def autoscaling(self) -> bool:
        return bool(self.managed and self.managed.autoscales)

    def job_request(self, submission_id: str | None = None) -> JobRequest:
        modules = [*(UPLOADED + each.package for each in self.archives), *(self.runtime_env.get("py_modules") or ())]
        return JobRequest(
            self.entrypoint,
            submission_id,
            self.binding.virtual_cluster_id if self.binding else None,
            self.binding.replica_sets if self.binding else None,
            secrets=list(self.secrets),
            runtime_env={
                **self.runtime_env,
                "working_dir": UPLOADED + self.package,
                **({"py_modules": modules} if modules else {}),
            },
            metadata=self.rayjob_config.get("metadata", {}),
            entrypoint_num_cpus=self.rayjob_config.get("entrypointNumCpus"),
            entrypoint_num_gpus=self.rayjob_config.get("entrypointNumGpus"),
            entrypoint_resources=self.rayjob_config.get("entrypointResources"),
        )


@dataclass(frozen=True)
class Version:
    number: int
    definition: Definition
    packages: Mapping[str, str]
    """The digest that each of its packages had when it was published."""
    user: str
    """Who last chose what it runs. It uses their right to its secrets, and its schedule runs as them."""
    published_ms: int
    secret_owners: Mapping[str, str] = field(default_factory=dict)
    """A secret of the same name that someone else stores later is not the task's."""


@dataclass(frozen=True)
class Task:
    workspace: str
    name: str
    owner: str
    versions: Sequence[Version] = ()
    """The kept ones, the latest last."""
    runs: int = 0
    """How many there have been."""
    next_run_ms: int | None = None

    @property
    def latest(self) -> Version:
        return self.versions[-1]

    def version(self, number: int | None) -> Version:
        """With no `number`, the latest."""
        if found := next((each for each in reversed(self.versions) if number in (None, each.number)), None):
            return found
        raise NotFoundError(f"The task {self.name} has no version {number}. The latest {KEPT_VERSIONS} are kept.")

    def with_version(
        self,
        definition: Definition,
        packages: Mapping[str, str],
        user: str,
        now_ms: int,
        secret_owners: Mapping[str, str],
    ) -> "Task":
        new = Version(self.latest.number + 1 if self.versions else 1, definition, packages, user, now_ms, secret_owners)
        return replace(self, versions=(*self.versions, new)[-KEPT_VERSIONS:])


def runs_the_same(old: Definition, new: Definition) -> bool:
    """Whether they differ only in where and when they run."""

    def what(of: Definition) -> object:
        return (
            of.package,
            of.entrypoint,
            list(of.archives),
            of.runtime_env,
            list(of.secrets),
            of.managed and of.managed.image,
        )

    return what(old) == what(new)


def check_task_name(name: str) -> None:
    check_name("task name", name)
    if len(name.encode()) > MAX_NAME_LENGTH:
        raise invalid(f"the task name is longer than {MAX_NAME_LENGTH} bytes.")


def check_packages(definition: Definition) -> None:
    if len(definition.archives) > MAX_ARCHIVES:
        raise invalid(f"a task has at most {MAX_ARCHIVES} archives.")
    for package in (definition.package, *(each.package for each in definition.archives)):
        if not package.endswith(".zip"):
            raise invalid(f"the package {package} is not a zip file.")


def normalise(definition: Definition, backend: str) -> Definition:
    if (definition.binding is None) == (definition.managed is None):
        raise invalid("a task needs either a cluster to be bound to, or the resources of a managed one.")
    if definition.managed:
        check_spec(definition.managed)
        if definition.managed.idle_suspend_s is not None:
            raise invalid("idle_suspend_s is for a Standalone cluster.")
    if definition.runtime_env.get("working_dir"):
        raise invalid("runtime_env.working_dir cannot be set: the task's own code is its working directory.")
    if not isinstance(definition.runtime_env.get("py_modules") or [], list):
        raise invalid("runtime_env.py_modules must be a list.")
    check_packages(definition)
    rayjob = config.normalise(definition.rayjob_config, definition.managed is not None, backend, definition.autoscaling)
    definition = replace(definition, rayjob_config=rayjob)
    request = admission.normalise(definition.job_request(), None)
    if definition.managed and backend == KUBERAY:
        for name in uploaded_packages(request.runtime_env):
            if not name.endswith((".zip", ".whl")):
                raise invalid(f"a RayJob can fetch folders, zip files and wheels, and {name} is none of those.")
    return definition
