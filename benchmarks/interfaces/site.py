"""A furnished server that cannot start Ray, and the names of the things in it that steps are about."""

import itertools
import json
import sys
import time
import zipfile
from collections.abc import Callable
from string import Template
from typing import Any

from benchmarks.environments import ROOT
from benchmarks.interfaces.history import History
from benchmarks.simulated import Simulated
from rayplex.client import Binding, Client
from rayplex.home import Home
from rayplex.store import jobs
from rayplex.store.database import Database
from rayplex.store.logs import LogStore
from rayplex.store.secrets import SecretStore

_CODE = "import ray\n\n\n@ray.remote(num_cpus=1)\ndef step(batch):\n    return sum(batch)\n"
_LOG = b"2027-01-01 00:00:00,000 INFO step 12345: loss 0.123456, accuracy 0.987654\n" * 1000


class Site(Simulated):
    agent_module = "benchmarks.interfaces.agent"
    program = (sys.executable, "-c", "from tests.support.rayless_server import serve; serve()")

    def __init__(self, history: History) -> None:
        super().__init__(history.size.nodes)
        self.env["PYTHONPATH"] = str(ROOT)
        self._history = history
        self._new_names = (f"new{number}" for number in itertools.count())

    def furnish(self) -> None:
        history, home, empty_agent = self._history, Home(self.folder / "home"), self.start_agent(0)
        key = SecretStore(home.secret_key.read_text())
        self._behind_the_server(home, lambda connection: history.write_people(connection, key))
        self.tree = history.tree()
        self.client.apply_virtual_clusters(self.tree)
        self._write_files()
        self.client.publish_task("task-0", self.folder / "main.py", target=Binding("default", "team-1"))
        uid = self.client.get_cluster().uid

        def write_work(connection: Any) -> None:
            history.write_work(connection, empty_agent)
            LogStore(home.logs).append(jobs.by_submission_id(connection, uid, "done-0").uid, _LOG)

        self._behind_the_server(home, write_work)
        wait_until(lambda: len(self.ask_agent("GET", "/arrivals")) >= history.size.teams)
        self.tokens = {"admin": self.token, "member": self.client.create_token("user-0").token}
        self.dashboards = f"http://127.0.0.1:{json.loads((home.path / 'server.json').read_text())['dashboard_port']}"
        self._usual_names = {
            "workspace": "default",
            "cluster": "default",
            "team": "team-0",
            "job": "last",
            "user": "user-1",
            "task": "task-0",
            "number": "1",
            "machine": "00000001",
            "agent": empty_agent,
            "token": self.client.create_token("user-1").id,
        }
        self.begin_story()

    def begin_story(self) -> None:
        self.names = {**self._usual_names, "new": next(self._new_names)}

    @property
    def aimed(self) -> Client:
        """At the story's cluster."""
        return self.client.of_cluster(self.names["cluster"], self.names["workspace"])

    def filled(self, value: Any) -> Any:
        """With the story's names for `$job` and the like. A function is given the site."""
        if isinstance(value, dict):
            return {key: self.filled(each) for key, each in value.items()}
        if callable(value):
            return value(self)
        return Template(value).substitute(self.names) if isinstance(value, str) else value

    def server_cpu_s(self) -> float:
        """From Linux's clock for that process, since psutil counts in hundredths of a second."""
        return time.clock_gettime(~self.server.pid << 3 | 2)

    def _behind_the_server(self, home: Home, write: Callable[[Any], None]) -> None:
        self.server.kill()
        self.server.wait()
        database = Database(home.database)
        database.transact(write)
        database.close()
        self.start()
        wait_until(lambda: all(each.status == "READY" for each in self.client.list_clusters()))

    def _write_files(self) -> None:
        (self.folder / "main.py").write_text(_CODE)
        (self.folder / "token").write_text("token")
        with zipfile.ZipFile(self.folder / "code.zip", "w") as archive:
            archive.writestr("main.py", _CODE)
        lines = ["virtual_clusters:"]
        for team, branch in self.tree.items():
            settings = {"divisible": branch["divisible"], **branch["policy"]}
            lines += [f"  {team}:"]
            lines += [f"    {name.removeprefix('min_')}: {json.dumps(value)}" for name, value in settings.items()]
        (self.folder / "teams.yaml").write_text("\n".join(lines))


def wait_until(condition: Callable[[], object]) -> None:
    give_up_at, pause_s = time.monotonic() + 120, 0.01
    while not condition():
        if time.monotonic() > give_up_at:
            raise TimeoutError("The simulated site has not settled in two minutes.")
        time.sleep(pause_s := min(2 * pause_s, 0.5))
