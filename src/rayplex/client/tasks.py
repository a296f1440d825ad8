"""Calls about published tasks and their runs. Where a run's `number` is None, the latest is meant."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from rayplex.client.address import escape
from rayplex.client.calls import Calls
from rayplex.client.models import Diagnostics
from rayplex.client.task_models import Binding, CheckReport, Run, Schedule, Task
from rayplex.core.clusters import ClusterSpec
from rayplex.core.errors import InvalidError

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | PathLike[str]


class TaskOptions(TypedDict, total=False):
    entrypoint: str
    """The default runs the file, or a folder's main.py."""
    target: Binding | ClusterSpec
    """A Standalone cluster, or the resources of one that is made for each run."""
    archives: Sequence[StrPath]
    """Zip or wheel files for the import path."""
    runtime_env: Mapping[str, Any]
    rayjob_config: Mapping[str, Any]
    secrets: Sequence[str]
    schedule: Schedule | None


class TaskCalls(Calls):
    def publish_task(self, name: str, code: StrPath, **options: "Unpack[TaskOptions]") -> tuple[Task, CheckReport]:
        """`code` is a file, a project folder, or a zip file of one."""
        return self._publish("PUT", name, self._definition(code, options))

    def update_task(self, name: str, **options: "Unpack[TaskOptions]") -> tuple[Task, CheckReport]:
        """Makes a new version with the same code, in which what is left out stays as it was."""
        return self._publish("PATCH", name, self._definition(None, options))

    def check_code(self, code: StrPath, **options: "Unpack[TaskOptions]") -> CheckReport:
        """As `publish_task` would, without publishing."""
        body = self._definition(code, {"entrypoint": "python", **options})
        return CheckReport.parse(self._http.call("POST", f"{self._workspace}/task-checks", body=body))

    def check_task(self, name: str) -> CheckReport:
        return CheckReport.parse(self._http.call("GET", f"{self._task(name)}/check"))

    def get_task(self, name: str) -> Task:
        return Task.parse(self._http.call("GET", self._task(name)))

    def list_tasks(self) -> list[Task]:
        return list(map(Task.parse, self._http.call("GET", f"{self._workspace}/tasks")))

    def delete_task(self, name: str) -> None:
        """With its runs and their logs."""
        self._http.call("DELETE", self._task(name), patience=None)

    def run_task(self, name: str, *, version: int | None = None, idempotency_key: str | None = None) -> Run:
        """A call repeated with its `idempotency_key` makes no new run."""
        return Run.parse(self._http.create(f"{self._task(name)}/runs", {"version": version}, idempotency_key))

    def get_run(self, name: str, number: int | None = None) -> Run:
        return Run.parse(self._http.call("GET", self._run(name, number)))

    def list_runs(self, name: str | None = None, *, before: int | None = None, limit: int = 100) -> list[Run]:
        """Of one task or of all, the newest first. For the next page of one, give the last number as `before`."""
        query = {"task": name, "before": before, "limit": limit}
        return list(map(Run.parse, self._http.call("GET", f"{self._workspace}/runs", query=query)))

    def wait_for_run(self, name: str, number: int | None = None, timeout: float | None = None) -> Run:
        """The run once it has finished, however it did. Raises `TimeoutError` after `timeout` seconds."""
        return Run.parse(self._until_ended(self._run(name, number or self.get_run(name).number), "ended_ms", timeout))

    def stop_run(self, name: str, number: int | None = None) -> Run:
        """It ends a moment later."""
        return Run.parse(self._http.call("POST", f"{self._run(name, number)}/stop"))

    def suspend_run(self, name: str, number: int | None = None, *, suspend: bool = True) -> Run:
        return Run.parse(self._http.call("PATCH", self._run(name, number), body={"suspend": suspend}))

    def stream_run_logs(self, name: str, number: int | None = None, *, follow: bool = True) -> Iterator[str]:
        """The log in pieces. With `follow` it goes on until the run ends, also across a restart of the server."""
        return self._stream_log(f"{self._run(name, self.get_run(name, number).number)}/log", follow)

    def get_run_diagnostics(self, name: str, number: int | None = None) -> Diagnostics:
        return Diagnostics.parse(self._http.call("GET", f"{self._run(name, number)}/diagnostics"))

    def _publish(self, method: str, name: str, body: Mapping[str, Any]) -> tuple[Task, CheckReport]:
        published = self._http.call(method, self._task(name), body=body)
        return Task.parse(published["task"]), CheckReport.parse(published["report"])

    def _definition(self, code: StrPath | None, options: TaskOptions) -> dict[str, Any]:
        from rayplex.client import packaging

        body: dict[str, Any] = {
            name: asdict(value) if isinstance(value, Schedule) else value for name, value in options.items()
        }
        if target := body.pop("target", None):
            body["binding" if isinstance(target, Binding) else "managed"] = asdict(target)
        uploader = packaging.Uploader(self._needs_upload, self._upload, body.get("runtime_env", {}))
        if code is not None:
            body["entrypoint"] = body.get("entrypoint") or _default_entrypoint(Path(code))
            body["package"] = uploader.project(Path(code))
        if "archives" in body:
            body["archives"] = [
                {"filename": Path(each).name, "package": uploader.python_archive(Path(each))}
                for each in body["archives"]
            ]
        if "runtime_env" in body:
            body["runtime_env"] = uploader.runtime_env()
        return body

    def _task(self, name: str) -> str:
        if not name or "/" in name:
            raise InvalidError(f"{name!r} is not the name of a task.")
        return f"{self._workspace}/tasks/{escape(name)}"

    def _run(self, name: str, number: int | None) -> str:
        return f"{self._task(name)}/runs/{number or 'latest'}"


def _default_entrypoint(code: Path) -> str:
    if not code.exists():
        raise InvalidError(f"{code} does not exist.")
    script = code / "main.py" if code.is_dir() else code
    if (program := {".py": "python", ".sh": "bash"}.get(script.suffix.lower())) is None or not script.is_file():
        raise InvalidError(f"Give an entrypoint: {code} is no Python or shell script, and no folder with a main.py.")
    return shlex.join([program, f"./{script.name}" if script.name.startswith("-") else script.name])
