import pytest

from rayplex.core import admission, jobs, runtime_envs
from rayplex.core.errors import RayplexError
from rayplex.core.jobs import Job, JobRequest, JobStatus, Progress, Stop, StopCause, Terms
from rayplex.core.names import PRIMARY
from tests.support.model import Model


def place(bound_to=None, entrypoint="true", **fields):
    model = Model(a=4)
    model.create("solid", {"a": 1})
    model.create("empty", {})
    model.create("pool", {"a": 2}, divisible=True)
    model.submit("other", "pool", {"a": 1})
    model.configure("solid", max_priority=5)
    request = admission.normalise(JobRequest(entrypoint, **fields), bound_to)
    return Job("uid", "j", "ann", request, admission.terms_for(model.board, request), {}, 0, 0).virtual_cluster_id


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, PRIMARY),
        ({"replica_sets": {"a": 1}}, f"{PRIMARY}##j"),
        ({"virtual_cluster_id": "solid"}, "solid"),
        ({"bound_to": "solid", "virtual_cluster_id": "solid", "replica_sets": {}}, "solid"),
        ({"metadata": {"virtual_cluster_id": "pool", "replica_sets": '{"a": 1}'}}, "pool##j"),
    ],
)
def test_where_a_job_runs(fields, expected):
    assert place(**fields) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"entrypoint": " "}, "entrypoint is empty"),
        ({"submission_id": "a/b"}, "submission id 'a/b'"),
        ({"virtual_cluster_id": "nobody"}, "nobody does not exist"),
        ({"virtual_cluster_id": "pool"}, "needs replica sets"),
        ({"virtual_cluster_id": "solid", "replica_sets": {"a": 1}}, "takes no replica sets"),
        ({"virtual_cluster_id": "pool##other"}, "another job's cluster"),
        ({"virtual_cluster_id": "empty"}, "has no node for its jobs, and can get none"),
        ({"replica_sets": {"a": -1}}, "negative"),
        ({"replica_sets": {"a": 2}}, "can have 1 of type a for its jobs: it is short of 1 of type a"),
        ({"replica_sets": {"c": 1}}, "no node type c; the cluster has a"),
        ({"virtual_cluster_id": "solid", "cpus": 100}, "can have 2 CPU: it is short of 98 CPU"),
        ({"replica_sets": {"a": 1}, "cpus": 1}, "takes no cpus"),
        ({"virtual_cluster_id": "solid", "priority": 6}, "solid allows at most 5"),
        ({"virtual_cluster_id": "solid", "metadata": {"priority": "6"}}, "solid allows at most 5"),
        ({"metadata": {"priority": "high"}}, "must be a whole number"),
        ({"time_limit_s": 0}, "time_limit_s must be from 1"),
        ({"bound_to": "solid", "virtual_cluster_id": "pool"}, "different virtual clusters: pool and solid"),
        ({"metadata": {"replica_sets": '{"a": 1.5}'}}, "whole numbers"),
        ({"metadata": {"replica_sets": '{"a": 1}'}, "replica_sets": {"a": 2}}, "differ"),
        ({"metadata": {"rayplex.membership": "{}"}}, "reserved"),
        ({"entrypoint_num_cpus": 3}, "needs 3 CPU, and no node has more than 2 CPU"),
        ({"entrypoint_label_selector": {"zone": "in(x, y)"}}, r"label zone in \(x, y\)"),
        ({"entrypoint_num_cpus": -1}, "negative"),
        ({"entrypoint_resources": {"rayplex_tag_1": 1}}, "can never run"),
        ({"runtime_env": {"working_dir": "/local"}}, "not a URI"),
        ({"runtime_env": {"env_vars": {"N": 1}}}, "env_vars.N must be a string"),
        ({"runtime_env": {"x": float("nan")}}, "not valid JSON"),
        ({"runtime_env": {"x": "y" * 200_000}}, "the limit is"),
        ({"runtime_env": {"image_uri": "some/image"}}, "not supported"),
    ],
)
def test_bad_submissions_name_their_cause(fields, message):
    with pytest.raises(RayplexError, match=message) as error:
        place(**fields)
    assert 400 <= error.value.status < 500


def test_a_rebuilt_wheel_is_delivered_under_another_valid_name():
    first, second = (runtime_envs.delivered_name("lib-1.0-py3-none-any.whl", digit * 64) for digit in "ab")
    assert first == f"lib-1.0-0{'a' * 20}-py3-none-any.whl"
    assert first != second


@pytest.mark.parametrize(
    ("stop_cause", "reported", "exit_code", "expected"),
    [
        (None, JobStatus.FAILED, None, JobStatus.FAILED),
        (StopCause.USER, JobStatus.FAILED, None, JobStatus.STOPPED),
        (StopCause.USER, JobStatus.FAILED, 1, JobStatus.FAILED),
        (StopCause.TIME_LIMIT, JobStatus.STOPPED, None, JobStatus.FAILED),
        (StopCause.SHUTDOWN, JobStatus.STOPPED, None, JobStatus.FAILED),
        (StopCause.SHUTDOWN, JobStatus.SUCCEEDED, 0, JobStatus.SUCCEEDED),
    ],
)
def test_how_a_job_ends_is_final(stop_cause, reported, exit_code, expected):
    stop = stop_cause and Stop(stop_cause, "Why.")
    job = jobs.start(Job("uid", "j", "ann", JobRequest("true"), Terms({}, {}), {}, 0, 0, stop=stop), "session", 0, 0)
    ended = jobs.advance(job, Progress(reported, driver_exit_code=exit_code), now_ms=7)
    assert (ended.progress.status, ended.ended_ms) == (expected, 7)
    assert jobs.advance(ended, Progress(JobStatus.RUNNING), now_ms=8) == ended
