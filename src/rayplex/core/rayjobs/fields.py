"""What each field means, or why it is refused, by cluster type and backend. `docs/tasks.md` shows this table."""

from typing import NamedTuple

from rayplex.core.workspaces import LOCAL


class Refused(str):
    """In place of a meaning: why the field cannot be used."""


class Field(NamedTuple):
    standalone: str
    local: str
    kuberay: str
    """This and `local` are for a RayJob-managed cluster."""

    def meaning(self, managed: bool, backend: str) -> str:
        return self.standalone if not managed else self.local if backend == LOCAL else self.kuberay


def _managed(meaning: str, standalone: str) -> Field:
    return Field(standalone, meaning, meaning)


def _everywhere(meaning: str) -> Field:
    return Field(meaning, meaning, meaning)


def _kuberay(meaning: str) -> Field:
    return Field(_NO_SUBMITTER, _NO_SUBMITTER, meaning)


_KEPT = Refused("a Standalone cluster outlives its runs")
_NO_SUBMITTER = Refused("Rayplex submits the job itself")

FIELDS = {
    "shutdownAfterJobFinishes": _managed("Delete the cluster after the run", "Only `false`"),
    "ttlSecondsAfterFinished": _managed("How long after", _KEPT),
    "deletionStrategy": _managed("What to delete, and when, by how the run ended", _KEPT),
    "backoffLimit": _managed("Retries after a failure, each on a new cluster", "Only `0`"),
    "suspend": _managed("The run waits, with no cluster, until it is resumed", "Only `false`"),
    "activeDeadlineSeconds": _everywhere("The attempt fails if it has not ended by then"),
    "preRunningDeadlineSeconds": _everywhere("The attempt fails if it has not started by then"),
    "entrypointNumCpus": _everywhere("Reserved for the driver"),
    "entrypointNumGpus": _everywhere("Reserved for the driver"),
    "entrypointResources": _everywhere("Reserved for the driver"),
    "metadata": _everywhere("The job's metadata"),
    "submissionMode": _kuberay("K8sJobMode, HTTPMode, InteractiveMode or SidecarMode"),
    "submitterConfig": _kuberay("The submitter's own `backoffLimit`"),
    "submitterPodTemplate": _kuberay("The submitter's pod. For server admins only"),
    "entrypoint": _everywhere(Refused("use the task's entrypoint")),
    "runtimeEnvYAML": _everywhere(Refused("use the task's runtime env")),
    "rayClusterSpec": _everywhere(Refused("use the task's resources")),
    "clusterSelector": _everywhere(Refused("use the task's cluster")),
    "jobId": _everywhere(Refused("each run gets its own")),
    "managedBy": _everywhere(Refused("Rayplex manages the run")),
}
