"""The commands of `rayplex`, each as a process of its own."""

import itertools
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import click

from benchmarks.interfaces import steps
from benchmarks.interfaces.site import Site
from benchmarks.interfaces.steps import Interface, Step, about
from rayplex.cli.main import cli
from tests.support.cli_reference import contexts

_NAMES = [
    each.command_path.removeprefix("rayplex ")
    for each in contexts(click.Context(cli, info_name="rayplex"))
    if not isinstance(each.command, click.Group)
]
_READS = """status | doctor | env | completion bash | console --print-url | audit | audit --user $user | retention get
usage | usage --by user --period day --since 7d | usage --all-clusters | node list | node list --format yaml
vcluster list | vcluster list --detail | vcluster get $team | vcluster events $team | vcluster apply teams.yaml
job list | job list --format json | job status $job | job why $job | job events $job | job logs done-0
job audit done-0 | job leftovers | job reap done-0 | cluster list | cluster get default | cluster logs default
cluster dashboard default --print-url | cluster price a=2 | task list | task get $task | task check $task
task runs | task runs $task | task logs $task | service list | workspace list | workspace get default | user list
user whoami | token list | secret list | retention set --jobs 90"""
_CHANGES = [
    [
        "job submit --no-wait --submission-id $new --virtual-cluster-id $team --replica-sets '{\"a\": 1}' -- sleep 9",
        *("job hold $new", "job priority $new 1", "job release $new", "job stop $new", "job delete $new"),
    ],
    [
        *(
            "vcluster create --id $new --replica-sets '{\"a\": 1}'",
            "vcluster update --id $new --replica-sets '{\"a\": 2}'",
        ),
        *("vcluster configure $new --weight 2", "vcluster drain $new", "vcluster remove $new"),
    ],
    ["node cordon $machine --no-wait", "node uncordon $machine"],
    [
        *(about(cluster="$new"), "cluster create $new --workers 1", "cluster scale $new --workers 2"),
        *("cluster stop $new --wait", "cluster edit $new --workers 1", "cluster start $new", "cluster delete $new -y"),
        steps.cluster_goes,
    ],
    [
        *(about(cluster="$new"), "cluster attach $new --agent $agent --token-file token", "cluster detach $new"),
        steps.delete_cluster,
    ],
    [
        "task publish $new main.py --cluster default --virtual-cluster-id team-1",
        *("task update $new --entrypoint 'sleep 99'", "task run $new", "task stop $new", "task delete $new -y"),
    ],
    [
        *(steps.suspended_run, "task suspend $task", "task resume $task", steps.run_ends, "cluster cleanup $cluster"),
        *(steps.cluster_goes, steps.delete_task),
    ],
    ["workspace create $new", "workspace update $new --max-gpus 8", "workspace delete $new -y"],
    [
        *("user create $new", "user role $new viewer", "token create --user $new", steps.newest_token),
        *("token revoke $token", "user delete $new -y"),
    ],
    ["secret set $new --from-file token", "secret delete $new"],
    ["backup $new.tar.gz", "restore $new.tar.gz"],
]


def _step(line: str) -> Step:
    (name,) = (each for each in _NAMES if f"{line} ".startswith(f"{each} "))

    def run(site: Site) -> str:
        command = [Path(sys.executable).with_name("rayplex"), *shlex.split(site.filled(line))]
        env = {**site.env, "RAYPLEX_HOME": site.names["new"]} if name == "restore" else site.env
        done = subprocess.run(command, env=env, cwd=site.folder, capture_output=True, text=True)
        # No driver has run, so an audit is inconclusive.
        if done.returncode and not (name == "job audit" and done.stdout):
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    return Step(name, line.removeprefix(name).strip()[:40], lambda site: partial(run, site))


def interface(_: Site) -> Interface:
    reads = ([line.strip()] for line in _READS.replace("\n", "|").split("|"))
    stories = [
        [_step(each) if isinstance(each, str) else each for each in story] for story in itertools.chain(reads, _CHANGES)
    ]
    excuses = {
        "^(up|down|agent|node start)$": "needs Ray; `starting` times a cluster's start",
        "^server$": "runs until it is stopped; `scale` times its start",
        "^service ": steps.NEEDS_KUBERNETES,
    }
    return Interface("Commands", _NAMES, stories, excuses)
