from dataclasses import replace
from pathlib import Path

import pytest

from rayplex.core import runs
from rayplex.core.clusters import ClusterSpec
from rayplex.core.errors import InvalidError
from rayplex.core.jobs import JobStatus
from rayplex.core.rayjobs import config
from rayplex.core.rayjobs.cleanup import Deletion
from rayplex.core.rayjobs.fields import FIELDS, Refused
from rayplex.core.runs import Ending, Phase, Reason
from rayplex.core.tasks import Definition, Overlap, Task

APP_FAILED = Ending(Reason.APP_FAILED, "It failed.")


def rule(policy, ttl_s=0, **condition):
    return {"policy": policy, "condition": {**(condition or {"jobStatus": "SUCCEEDED"}), "ttlSeconds": ttl_s}}


def rules(*each):
    return {"deletionStrategy": {"deletionRules": list(each)}}


def begin(rayjob_config):
    definition = Definition(
        "p.zip", "true", rayjob_config=config.normalise(rayjob_config, True, "local"), managed=ClusterSpec()
    )
    task = Task("default", "My_Task", "ann").with_version(definition, {}, "ann", 0, {})
    return runs.proceed(runs.new_run("abcdef", task, task.latest, "ann", False, 0), "12345", 0)


def end(run, status=JobStatus.SUCCEEDED):
    return runs.conclude(run, status, APP_FAILED if status is JobStatus.FAILED else None, 0, 0)


@pytest.mark.parametrize(
    ("given", "status", "deletions"),
    [
        ({}, JobStatus.SUCCEEDED, [(1800_000, Deletion.CLUSTER)]),
        ({"backoffLimit": 0}, JobStatus.FAILED, [(1800_000, Deletion.CLUSTER)]),
        ({"shutdownAfterJobFinishes": False}, JobStatus.SUCCEEDED, []),
        ({"shutdownAfterJobFinishes": True}, JobStatus.SUCCEEDED, [(0, Deletion.CLUSTER)]),
        (
            {"ShutdownAfterJobFinishes": True, "ttl_seconds_after_finished": 5},
            JobStatus.FAILED,
            [(5000, Deletion.CLUSTER)],
        ),
        (
            rules(rule("DeleteSelf", 9), rule("deleteworkers", 1)),
            JobStatus.SUCCEEDED,
            [(1000, Deletion.WORKERS), (9000, Deletion.SELF)],
        ),
        (rules(rule("DeleteCluster")), JobStatus.FAILED, []),
        (rules(rule("DeleteCluster", jobDeploymentStatus="Failed")), JobStatus.FAILED, [(0, Deletion.CLUSTER)]),
        (
            {"deletionStrategy": {"onSuccess": {"policy": "DeleteCluster"}, "onFailure": {"policy": "DeleteNone"}}},
            JobStatus.FAILED,
            [],
        ),
    ],
)
def test_what_is_deleted_after_a_run_and_when(given, status, deletions):
    assert end(begin(given), status).deletions == deletions


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"ttlSecondsAfterFinish": 1},
            "ttlSecondsAfterFinish is not a RayJob field; did you mean ttlSecondsAfterFinished",
        ),
        ({"ttlSecondsAfterFinished": 60}, "ttlSecondsAfterFinished needs shutdownAfterJobFinishes: true"),
        ({"ttlSecondsAfterFinished": -1}, "must be a whole number from 0"),
        ({"shutdownAfterJobFinishes": "no"}, "must be true or false"),
        ({"preRunningDeadlineSeconds": 0}, "must be a whole number from 1"),
        ({"suspend": True, "shutdownAfterJobFinishes": False}, "suspend needs shutdownAfterJobFinishes"),
        (
            {"submissionMode": "HTTPMode"},
            "submissionMode cannot be set for a RayJob-managed cluster on the local backend",
        ),
        ({"entrypoint": "true"}, "use the task's entrypoint"),
        (rules(), "at least one rule"),
        (
            {**rules(rule("DeleteSelf")), "shutdownAfterJobFinishes": True},
            "cannot be used with shutdownAfterJobFinishes",
        ),
        (rules(rule("DeleteSelf", jobStatus="STOPPED")), "condition.jobStatus must be one of SUCCEEDED, FAILED"),
        (rules(rule("DeleteSelf", jobStatus="FAILED", jobDeploymentStatus="Failed")), "exactly one of"),
        (rules(rule("DeleteSelf"), rule("DeleteSelf", 5)), "deletionRules.1 repeats DeleteSelf"),
        (rules(rule("DeleteCluster", 1), rule("DeleteWorkers", 5)), "DeleteCluster before DeleteWorkers"),
        ({"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}}, "both onSuccess and onFailure"),
    ],
)
def test_what_kuberay_would_refuse_is_refused_by_name(given, message):
    with pytest.raises(InvalidError, match=message):
        config.normalise(given, True, "local")


def test_rules_that_depend_on_the_cluster_or_the_backend():
    with pytest.raises(InvalidError, match="DeleteWorkers for a cluster that autoscales"):
        config.normalise(rules(rule("DeleteWorkers")), True, "local", autoscaling=True)
    with pytest.raises(InvalidError, match="backoffLimit cannot be used in InteractiveMode"):
        config.normalise({"submissionMode": "interactivemode", "backoffLimit": 1}, True, "kuberay")
    for field, value in [
        ("ttlSecondsAfterFinished", 0),
        ("deletionStrategy", {}),
        ("shutdownAfterJobFinishes", True),
        ("backoffLimit", 1),
        ("suspend", True),
    ]:
        with pytest.raises(InvalidError, match=f"{field} .* for a Standalone cluster"):
            config.normalise({field: value}, False, "local")
    assert config.normalise({"shutdownAfterJobFinishes": False}, False, "local") == {"shutdownAfterJobFinishes": False}


def test_each_retry_gets_a_new_cluster_until_the_backoff_limit():
    first = begin({"backoffLimit": 1})
    second = runs.proceed(end(first, JobStatus.FAILED), "67890", 0)
    assert [(run.cluster, run.submission_id) for run in (first, second)] == [
        ("my-task-12345", "My_Task-1-abcde"),
        ("my-task-67890", "My_Task-1-abcde.2"),
    ]
    assert end(second, JobStatus.FAILED).phase is Phase.FAILED


def test_the_active_deadline_is_final_and_matches_only_a_rule_for_the_deployment():
    deadlines = {"activeDeadlineSeconds": 9, "preRunningDeadlineSeconds": 2, "backoffLimit": 5}
    run = begin(
        {
            **deadlines,
            **rules(rule("DeleteSelf", jobStatus="FAILED"), rule("DeleteCluster", jobDeploymentStatus="Failed")),
        }
    )
    assert (run.deadline[0], run.deadline[1].reason) == (2000, Reason.PRE_RUNNING_DEADLINE)
    run = runs.with_job_status(run, JobStatus.RUNNING)
    ended = end(runs.ask_to_end(run, run.deadline[1]), JobStatus.FAILED)
    assert (ended.status, ended.ending.reason, ended.deletions) == (
        JobStatus.FAILED,
        Reason.DEADLINE,
        [(0, Deletion.CLUSTER)],
    )


def test_a_suspension_uses_up_no_retry_and_a_stop_ends_it():
    asked = runs.ask_to_suspend(begin({}), True)
    suspending, resumed_at_once = (
        runs.conclude(each, JobStatus.STOPPED, Ending(Reason.STOPPED, ""), 0, 0)
        for each in (asked, runs.ask_to_suspend(asked, False))
    )
    assert resumed_at_once.phase is Phase.SUSPENDING
    suspended = runs.proceed(suspending, "x", 0)
    assert (suspended.phase, suspended.failures) == (Phase.SUSPENDED, 0)
    assert runs.proceed(replace(suspended, suspend=False), "x", 0).attempt == 2
    assert runs.proceed(runs.ask_to_end(suspended, Ending(Reason.STOPPED, "")), "x", 0).status is JobStatus.STOPPED


def test_overlap_policies():
    running = begin({})
    queued = replace(running, phase=Phase.QUEUED)
    due = {
        each.value: [runs.is_due(each, earlier) for earlier in ([], [running], [running, queued])] for each in Overlap
    }
    assert due == {
        "skip": [True, False, False],
        "queue": [True, True, False],
        "replace": [True] * 3,
        "allow": [True] * 3,
    }


def test_the_docs_show_the_table_of_fields():
    docs = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text()
    for name, field in FIELDS.items():
        cells = (f"Refused: {each}" if isinstance(each, Refused) else each for each in field)
        assert f"| `{name}` | {' | '.join(cells)} |" in docs
