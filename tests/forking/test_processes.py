"""Ray's management of processes still works on forked ones, and jobs do not depend on the fork server."""

import psutil
import pytest
import ray

from tests.forking.marks import needs_forked_workers
from tests.support.deployment import eventually, is_alive
from tests.support.probe import hear, tell, until


def fork_server(home, node_id):
    children = home.raylet(node_id).parent().children()
    return next(
        (each for each in children if is_alive(each) and "rayplex.runtime.forking.server" in each.cmdline()), None
    )


def start_everything():
    import os
    import subprocess
    import sys

    def pid_if_forked():
        return "_fork_server" in sys.modules and os.getpid()

    @ray.remote
    class Actor:
        def pids(self):
            return [pid_if_forked(), subprocess.Popen(["sleep", "600"]).pid]

    killed, kept = Actor.remote(), Actor.remote()
    tell(
        "pids",
        {"driver": [pid_if_forked()], "killed": ray.get(killed.pids.remote()), "kept": ray.get(kept.pids.remote())},
    )
    hear("kill")
    ray.kill(killed)
    sys.exit(hear("exit"))


def started(plex):
    (member,) = plex.create("team", {"a": 1})
    program = plex.start(start_everything, virtual_cluster_id="team")
    pids = program.hear("pids")
    assert all(pid for each in pids.values() for pid in each)
    return member, program, {name: list(map(psutil.Process, each)) for name, each in pids.items()}


@needs_forked_workers
def test_kill_and_stop_end_forked_processes_and_their_children(plex):
    _, program, processes = started(plex)
    program.tell("kill")
    eventually(lambda: not any(map(is_alive, processes["killed"])))
    assert all(map(is_alive, processes["kept"]))
    plex.client.stop_job(program.id)
    assert program.wait().status == "STOPPED"
    eventually(lambda: not any(map(is_alive, processes["kept"] + processes["driver"])))


@needs_forked_workers
def test_a_dead_raylet_takes_them_with_it(plex):
    member, _, processes = started(plex)
    server = fork_server(plex, member)
    plex.kill(plex.raylet(member))
    eventually(lambda: not any(map(is_alive, [server, *(each for group in processes.values() for each in group)])))
    plex.up()


def is_forked():
    import sys

    return ray.get(ray.remote(lambda: "_fork_server" in sys.modules).remote())


@needs_forked_workers
def test_jobs_outlive_the_fork_server_and_it_comes_back(plex):
    member, program, _ = started(plex)
    plex.kill(eventually(lambda: fork_server(plex, member)))
    assert plex.start(is_forked, virtual_cluster_id="team").wait().status == "SUCCEEDED"
    program.tell("kill")
    program.tell("exit", 5)
    assert program.wait().driver_exit_code == 5
    eventually(lambda: plex.run(is_forked, virtual_cluster_id="team"))


def test_idle_workers_are_reaped(plex):
    def burst():
        import os
        import time

        pids = set(
            ray.get([ray.remote(lambda: time.sleep(0.5) or os.getpid()).options(num_cpus=0).remote() for _ in range(8)])
        )
        until(lambda: sum(os.path.exists(f"/proc/{pid}") for pid in pids) <= 2)  # noqa: PTH110
        return len(pids)

    plex.create("team", {"a": 1})
    assert plex.run(burst, virtual_cluster_id="team") > 2


def test_an_admins_module_is_preloaded_and_an_upgrade_is_seen(new_home, tmp_path):
    def look():
        import sys

        def version():
            import mine

            return [mine.VERSION, "_fork_server" in sys.modules and __import__("os").getpid() != mine.IMPORTED_BY]

        in_the_driver = version()
        assert ray.get(ray.remote(version).remote())[0] == in_the_driver[0]
        return in_the_driver

    def sample():
        def draw():
            import pandas

            return int(pandas.Series(range(10**6)).sample(1).iloc[0])

        return [ray.get(ray.remote(max_calls=1)(draw).remote()) for _ in range(3)]

    def install(version):
        (tmp_path / "libraries").mkdir(exist_ok=True)
        (tmp_path / "libraries/mine.py").write_text(f"import os\nIMPORTED_BY, VERSION = os.getpid(), {version}\n")

    install(1)
    home = new_home(
        PYTHONPATH=str(tmp_path / "libraries"), RAYPLEX_PRELOAD="mine,pandas.core,numpy.random,no_such_module"
    )
    home.up("--nodes", "a=1")
    assert home.run(look) == [1, True]
    assert len(set(home.run(sample))) == 3
    install(22)
    assert home.run(look)[0] == 22
    eventually(lambda: home.run(look) == [22, True])


@needs_forked_workers
def test_the_memory_monitor_kills_a_forked_worker(new_home):
    def hog():
        def allocate():
            tell("forked", "_fork_server" in __import__("sys").modules)
            held = b"x" * 4 * 2**30
            return hear("never"), held

        try:
            ray.get(ray.remote(allocate).options(max_retries=0).remote())
        except ray.exceptions.OutOfMemoryError:
            return hear("forked")

    # Room for the cluster itself, but not for the 4 GiB.
    memory = psutil.virtual_memory()
    threshold = (memory.total - memory.available + 3 * 2**30) / memory.total
    if threshold > 0.8:
        pytest.skip("too little free memory")
    home = new_home(RAY_memory_usage_threshold=f"{threshold:.3f}")
    home.up("--nodes", "a=1")
    assert home.run(hog) is True
