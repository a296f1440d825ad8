"""Who may do what."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from rayplex.core.audit_log import Entry
from rayplex.core.errors import ForbiddenError, NotFoundError
from rayplex.core.jobs import Job
from rayplex.core.names import PRIMARY
from rayplex.core.tree import Tree

LEADS_MAY_NOT_SET = (
    "min_replica_sets",
    "max_replica_sets",
    "max_nodes",
    "weight",
    "idle_timeout_s",
    "reclaim_deadline_s",
    "grace_period_s",
    "leads",
)
"""On their own virtual cluster. These decide what is left for other teams, and how soon."""


class Role(str, Enum):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"

    @property
    def rank(self) -> int:
        return _ROLES.index(self)


_ROLES = list(Role)


@dataclass(frozen=True)
class User:
    name: str
    server_admin: bool = False
    """An admin of every workspace, who also makes workspaces and users."""
    roles: Mapping[str, Role] = field(default_factory=dict)

    def has(self, role: Role, workspace: str) -> bool:
        return self.server_admin or (workspace in self.roles and self.roles[workspace].rank >= role.rank)

    def require(self, role: Role, workspace: str) -> None:
        if not self.has(role, workspace):
            held = self.roles[workspace].value if workspace in self.roles else "none"
            raise ForbiddenError(
                f"That takes the role {role.value} in the workspace {workspace}, and {self.name} has {held}."
            )

    def require_server_admin(self) -> None:
        if not self.server_admin:
            raise ForbiddenError(f"Only a server admin may do that, and {self.name} is not one.")

    def require_owner(self, owner: str, workspace: str, what: str) -> None:
        self.require(Role.MEMBER, workspace)
        if owner != self.name and not self.has(Role.ADMIN, workspace):
            raise ForbiddenError(f"{what} belongs to {owner}. Only they and the workspace's admins may do that.")

    def did(self, action: str, workspace: str | None, target: str, **details: object) -> Entry:
        return Entry(
            self.name, workspace, action, target, {name: each for name, each in details.items() if each is not None}
        )


class Rights:
    """One user's, in one cluster."""

    def __init__(self, user: User, workspace: str, cluster: str, tree: Tree, sealed: Mapping[str, int]) -> None:
        """`sealed` has the limited virtual clusters that have been removed, each with when, in nanoseconds."""
        self.user = user
        self.workspace = workspace
        self.is_admin = user.has(Role.ADMIN, workspace)
        self.sealed = {} if self.is_admin else sealed
        self._cluster = cluster
        self._tree = tree

    def did(self, action: str, target: str | None = None, **details: object) -> Entry:
        return self.user.did(action, self.workspace, "/".join(filter(None, (self._cluster, target))), **details)

    def administers(self, cluster_id: str) -> bool:
        if self.is_admin or cluster_id not in self._tree.clusters or not self.user.has(Role.MEMBER, self.workspace):
            return self.is_admin
        return any(self.user.name in each.policy.leads for each in self._tree.path(cluster_id))

    def sees_into(self, cluster_id: str) -> bool:
        """Whether its jobs, logs and usage are open to the user."""
        if self.is_admin or cluster_id not in self._tree.clusters:
            return self.is_admin or cluster_id not in self.sealed
        users = self._tree.users_of(cluster_id)
        return users is None or self.user.name in users or self.administers(cluster_id)

    def sees(self, owner: str, cluster_id: str, submitted_ns: int) -> bool:
        if owner == self.user.name or self.is_admin:
            return True
        gone = cluster_id not in self._tree.clusters
        return submitted_ns > self.sealed.get(cluster_id, 0) and (gone or self.sees_into(cluster_id))

    def sees_job(self, job: Job) -> bool:
        return self.sees(job.user, job.submitted_to, job.submitted_ns)

    def hidden(self) -> list[str]:
        """The logical clusters that the user cannot see into."""
        return [] if self.is_admin else [each for each in self._tree.limited() if not self.sees_into(each)]

    def require_admin(self) -> None:
        self.user.require(Role.ADMIN, self.workspace)

    def require_administers(self, cluster_id: str) -> None:
        if cluster_id == PRIMARY:
            self.require_admin()
        elif not self.administers(cluster_id):
            raise ForbiddenError(f"That takes an admin of the workspace, or a lead of {cluster_id}.")

    def require_sight(self, cluster_id: str) -> None:
        if not self.sees_into(cluster_id):
            raise ForbiddenError(f"The virtual cluster {cluster_id} is limited to other users.")

    def require_sight_of(self, job: Job) -> None:
        if not self.sees_job(job):
            raise NotFoundError(f"Job {job.submission_id} does not exist.")

    def require_use(self, cluster_id: str) -> None:
        self.user.require(Role.MEMBER, self.workspace)
        self.require_sight(cluster_id)

    def require_whole_sight(self) -> None:
        if self.sealed or self.hidden():
            raise ForbiddenError("That shows every job of the cluster, and some are limited to other users.")

    def require_control(self, job: Job) -> None:
        if not self.administers(job.submitted_to):
            self.user.require_owner(job.user, self.workspace, f"Job {job.submission_id}")
