"""Publishing tasks, and changing how they run."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection

from rayplex.backends.kuberay.payload import Payload
from rayplex.control import cron
from rayplex.control.clock import now_ms
from rayplex.control.cluster import LiveCluster
from rayplex.control.clusters import Clusters
from rayplex.control.downloads import Downloads
from rayplex.control.locks import Locks
from rayplex.control.packages import Packages
from rayplex.control.recording import record
from rayplex.control.services import Services
from rayplex.control.workspaces import Workspaces
from rayplex.core import admission, runtime_envs
from rayplex.core.access import Role, User
from rayplex.core.audit_log import Entry
from rayplex.core.checks import Finding
from rayplex.core.clusters import ClusterSpec, ClusterStatus, ClusterType
from rayplex.core.demand import Capacity, Request, why_never
from rayplex.core.errors import ConflictError, ForbiddenError, NotFoundError
from rayplex.core.names import PRIMARY, invalid
from rayplex.core.rayjobs import config
from rayplex.core.runs import Run
from rayplex.core.scheduling import wishes
from rayplex.core.scheduling.capacity import capacity_of
from rayplex.core.tasks import Binding, Definition, Task, check_packages, check_task_name, normalise, runs_the_same
from rayplex.signals import Signal
from rayplex.store import tasks

_MOST_NODES = 10_000


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    notices: list[str]
    """The settings that have no effect on the target's backend."""


class Tasks:
    def __init__(
        self, services: Services, workspaces: Workspaces, clusters: Clusters, packages: Packages, downloads: Downloads
    ) -> None:
        self.before_deletion: list[Callable[[str, str], None]] = []
        """Each is given a workspace and a task's name, and raises if the task is still needed."""
        self.all: dict[tuple[str, str], Task] = {}
        self.changing = Locks()
        """By workspace."""
        self.changed = Signal()
        self._services = services
        self._workspaces = workspaces
        self._clusters = clusters
        self._packages = packages
        self._downloads = downloads
        workspaces.contents.append(
            lambda name: [f"the task {each.name}" for each in self.all.values() if each.workspace == name]
        )
        packages.needed_by.append(lambda: (digest for each in self.all.values() for digest in digests_of(each)))

    async def load(self) -> None:
        self.all = {(each.workspace, each.name): each for each in await self._services.database.run(tasks.load_all)}

    def visible(self, user: User, workspace: str) -> list[Task]:
        self._workspaces.get(workspace, user)
        return [self.all[key] for key in sorted(self.all) if key[0] == workspace and self._shows(user, self.all[key])]

    def get(self, user: User, workspace: str, name: str) -> Task:
        self._workspaces.get(workspace, user)
        if (task := self.all.get((workspace, name))) is None or not self._shows(user, task):
            raise NotFoundError(f"The task {name} does not exist in the workspace {workspace}.")
        return task

    def bound_to(self, user: User, cluster: LiveCluster) -> list[Task]:
        bindings = ((each, each.latest.definition.binding) for each in self.visible(user, cluster.record.workspace))
        return [each for each, binding in bindings if binding and binding.uid == cluster.record.uid]

    def bind(self, user: User, workspace: str, wanted: Binding) -> Binding:
        """`wanted` has a uid only if the user has seen one."""
        found = self._clusters.get(user, workspace, wanted.cluster)
        if found.record.type is ClusterType.MANAGED:
            raise ConflictError(f"The cluster {wanted.cluster} is RayJob-managed, so no task can be bound to it.")
        binding = replace(wanted, uid=wanted.uid or found.record.uid, bound_ms=now_ms())
        self.ready_target(binding)
        return binding

    def why_stale(self, binding: Binding) -> str | None:
        cluster, again = self._clusters.with_uid(binding.uid), "Select one again with `rayplex task update --cluster`."
        if cluster is None or cluster.record.phase is ClusterStatus.DELETING or cluster.record.name != binding.cluster:
            gone = f"The cluster {binding.cluster} ({binding.uid[:8]}) has been deleted"
            return f"{gone}, and a task never follows a name to a new one. {again}"
        if (binding.virtual_cluster_id or PRIMARY) not in cluster.partition.tree.clusters:
            return f"The virtual cluster {binding.virtual_cluster_id} does not exist in {binding.cluster}. {again}"
        return None

    def target(self, binding: Binding) -> LiveCluster:
        if (stale := self.why_stale(binding)) or (cluster := self._clusters.with_uid(binding.uid)) is None:
            raise ConflictError(str(stale))
        return cluster

    def ready_target(self, binding: Binding) -> LiveCluster:
        if (status := (cluster := self.target(binding)).status) is not ClusterStatus.READY:
            raise ConflictError(f"The cluster {binding.cluster} is {status.value}, and a task needs it to be READY.")
        return cluster

    async def check(self, user: User, workspace: str, definition: Definition) -> Report:
        """Of what could be published."""
        if definition.binding or definition.managed:
            await self._services.secrets.require(user, workspace, definition.secrets)
            return await self.report(workspace, *await self._accept(user, workspace, definition, {}))
        user.require(Role.MEMBER, workspace)
        check_packages(definition)
        digest = await self._services.packages.require(workspace, definition.package, now_ms())
        return await self.report(workspace, definition, {definition.package: digest})

    async def check_code_for(self, user: User, task: Task, package: str) -> Report:
        """Of a package that could take the place of the task's own."""
        self.require_control(user, task)
        digest = await self._services.packages.require(task.workspace, package, now_ms())
        return await self.report(task.workspace, replace(task.latest.definition, package=package), {package: digest})

    async def publish(
        self, user: User, workspace: str, name: str, fields: Mapping[str, Any], update: bool
    ) -> tuple[Task, Report]:
        """`fields` are those of a definition. An `update` takes the others from the latest version."""
        check_task_name(name)
        async with self._workspaces.changing(workspace), self.changing(workspace):
            old = (
                self.get(user, workspace, name)
                if update
                else self.all.get((workspace, name)) or Task(workspace, name, user.name)
            )
            self.require_control(user, old)
            given = replace(old.latest.definition, **fields) if update else Definition(**fields)
            pinned = old.latest.packages if update else {}
            definition, packages = await self._accept(
                user, workspace, given, pinned, rebound=not update or "binding" in fields
            )
            if definition.managed and self._clusters.is_on_kubernetes(workspace):
                await self._check_rayjob(user, old, definition, definition.managed)
            report = await self.report(workspace, definition, packages)
            if update and runs_the_same(old.latest.definition, definition):
                author, owners = old.latest.user, old.latest.secret_owners
            else:
                named_before = old.latest.secret_owners if update and "secrets" not in fields else None
                author, owners = (
                    user.name,
                    await self._services.secrets.require(user, workspace, definition.secrets, named_before),
                )
            task = old.with_version(definition, packages, author, now_ms(), owners)
            task = replace(
                task, next_run_ms=cron.next_after(definition.schedule, now_ms()) if definition.schedule else None
            )
            entry = user.did(
                "task.update" if update else "task.publish",
                workspace,
                name,
                version=task.latest.number,
                changed=list(fields) if update else None,
            )
            await self.save(task, entry)
            self.changed.notify()
            if retired := set(digests_of(old)) - set(digests_of(task)):
                await self._packages.collect({(workspace, each) for each in retired})
        return task, report

    async def save(self, task: Task, entry: Entry | None = None, new_run: Run | None = None) -> None:
        def write(connection: Connection) -> None:
            tasks.put(connection, task)
            if new_run:
                tasks.put_run(connection, new_run)

        await record(self._services.database, entry, write)
        self.all[task.workspace, task.name] = task

    async def report(self, workspace: str, definition: Definition, packages: Mapping[str, str]) -> Report:
        ray_version, nodes = self._nodes_of(workspace, definition)
        scans = await self._packages.scan(packages[definition.package])
        notices = self._clusters.notices(workspace, definition.managed) if definition.managed else []
        if definition.managed:
            notices += self._downloads.notices(self._workspaces.get(workspace))
        return Report(
            [each for scan in scans for each in sorted(scan.findings(ray_version, nodes), key=lambda each: each.line)],
            notices,
        )

    def require_control(self, user: User, task: Task) -> None:
        binding = task.latest.definition.binding if task.versions else None
        cluster = self._clusters.with_uid(binding.uid) if binding else None
        if not (binding and cluster and cluster.rights(user).administers(binding.virtual_cluster_id or PRIMARY)):
            user.require_owner(task.owner, task.workspace, f"The task {task.name}")

    def shows_work_on(self, user: User, workspace: str, binding: Binding | None, owners: tuple[str, ...]) -> bool:
        """Once a cluster has gone, so has the record of whom its virtual clusters were open to."""
        if binding is None or user.name in owners or user.has(Role.ADMIN, workspace):
            return True
        if cluster := self._clusters.with_uid(binding.uid):
            return cluster.rights(user).sees(owners[0], binding.virtual_cluster_id or PRIMARY, binding.bound_ms * 10**6)
        return binding.virtual_cluster_id is None

    def _shows(self, user: User, task: Task) -> bool:
        return self.shows_work_on(user, task.workspace, task.latest.definition.binding, (task.owner, task.latest.user))

    async def _accept(
        self, user: User, workspace: str, definition: Definition, pinned: Mapping[str, str], rebound: bool = True
    ) -> tuple[Definition, dict[str, str]]:
        user.require(Role.MEMBER, workspace)
        definition = normalise(definition, self._workspaces.get(workspace).backend)
        if schedule := definition.schedule:
            definition = replace(
                definition, schedule=(schedule := replace(schedule, timezone=cron.known_timezone(schedule.timezone)))
            )
            cron.next_after(schedule, now_ms())
        request = admission.normalise(definition.job_request(), None)
        if definition.binding and rebound:
            definition = replace(definition, binding=(binding := self.bind(user, workspace, definition.binding)))
            cluster = self.target(binding)
            cluster.rights(user).require_use(request.virtual_cluster_id or PRIMARY)
            admission.terms_for(cluster.desk.board, request)
        elif definition.managed and (
            never := why_never(Request((request.driver,)), self._nodes_of(workspace, definition)[1] or ())
        ):
            raise invalid(f"the entrypoint can never run on the task's workers: {never}.")
        names = runtime_envs.uploaded_packages(request.runtime_env)
        return definition, {
            name: pinned.get(name) or await self._services.packages.require(workspace, name, now_ms()) for name in names
        }

    async def _check_rayjob(self, user: User, task: Task, definition: Definition, resources: ClusterSpec) -> None:
        before = task.latest.definition if task.versions else None
        if "submitterPodTemplate" in definition.rayjob_config and not user.server_admin:
            # The submitter runs the task's image, so a member cannot change that under such a template either.
            is_as_before = before and before.rayjob_config == definition.rayjob_config
            if not (before and is_as_before and runs_the_same(before, definition)):
                raise ForbiddenError(
                    "Only a server admin may set a submitterPodTemplate: it can give a pod any rights."
                )
        spec = self._clusters.resolved(task.workspace, resources, managed=True)
        rayjobs, fields = (
            self._clusters.kubernetes(task.workspace).rayjobs,
            config.with_defaults(definition.rayjob_config),
        )
        payload = Payload(
            task.name, user.name, definition.job_request().runtime_env, dict.fromkeys(definition.secrets, "")
        )
        await rayjobs.check(spec, definition.entrypoint, fields, payload)

    def _nodes_of(self, workspace: str, definition: Definition) -> tuple[str, list[Capacity] | None]:
        """The target's Ray version, and all the nodes that a run can come to have; None if the binding is stale."""
        backend, binding = self._clusters.backend_of(workspace), definition.binding
        if definition.managed:
            spec = self._clusters.resolved(workspace, definition.managed, managed=True)
            if not spec.most_workers:
                raise invalid("a managed cluster needs at least one worker, or a max_count of one.")
            kinds = [(capacity_of(group, backend.worker_memory(spec)), group.most) for group in spec.worker_groups]
            return str(spec.ray_version), _each_of(kinds)
        if binding is None or self.why_stale(binding):
            return backend.fixed_ray_version or "", None
        cluster = self.target(binding)
        ray_version = cluster.connection.now.ray.version if cluster.connection.now else cluster.record.spec.ray_version
        return ray_version or "", _each_of(
            wishes.open_to_a_job(cluster.desk.board, binding.virtual_cluster_id or PRIMARY, binding.replica_sets)
        )


def digests_of(task: Task) -> Iterator[str]:
    return (digest for version in task.versions for digest in version.packages.values())


def _each_of(kinds: list[tuple[Capacity, int]]) -> list[Capacity]:
    return [capacity for capacity, count in kinds for _ in range(min(count, _MOST_NODES))]
