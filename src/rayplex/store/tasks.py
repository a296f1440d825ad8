"""Published tasks and their runs."""

from collections.abc import Collection

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, select

from rayplex.core.runs import Run
from rayplex.core.tasks import Task
from rayplex.store.database import among, put_row
from rayplex.store.schema import run, task

_TASK, _RUN = TypeAdapter(Task), TypeAdapter(Run)


def load_all(connection: Connection) -> list[Task]:
    return list(
        map(_TASK.validate_python, connection.scalars(select(task.c.state).order_by(task.c.workspace, task.c.name)))
    )


def put(connection: Connection, saved: Task) -> None:
    put_row(
        connection,
        task,
        {"workspace": saved.workspace, "name": saved.name, "state": _TASK.dump_python(saved, mode="json")},
    )


def remove(connection: Connection, gone: Task) -> list[str]:
    """Returns the uids of its runs, which go with it."""
    uids = list(connection.scalars(select(run.c.uid).where(run.c.workspace == gone.workspace, run.c.task == gone.name)))
    connection.execute(delete(task).where(task.c.workspace == gone.workspace, task.c.name == gone.name))
    return uids


def put_run(connection: Connection, saved: Run) -> None:
    columns = {name: getattr(saved, name) for name in ("uid", "workspace", "task", "number", "created_ms")}
    active = not saved.finished or bool(saved.deletions)
    put_row(connection, run, {**columns, "active": active, "state": _RUN.dump_python(saved, mode="json")})


def active_runs(connection: Connection) -> list[Run]:
    """Those that have not finished, or have yet to be cleaned up."""
    return list(
        map(
            _RUN.validate_python, connection.scalars(select(run.c.state).where(run.c.active).order_by(run.c.created_ms))
        )
    )


def run_by_uid(connection: Connection, uid: str) -> Run | None:
    state = connection.scalar(select(run.c.state).where(run.c.uid == uid))
    return state and _RUN.validate_python(state)


def run_by_uid_ending(connection: Connection, of: Task, ending: str) -> Run | None:
    found = (run.c.workspace == of.workspace, run.c.task == of.name, run.c.uid.endswith(ending))
    state = connection.scalar(select(run.c.state).where(*found))
    return state and _RUN.validate_python(state)


def latest_runs(connection: Connection, workspace: str, names: Collection[str]) -> list[Run]:
    """Of those of these tasks that have any."""
    its_runs = select(run.c.state).where(run.c.workspace == task.c.workspace, run.c.task == task.c.name)
    latest = its_runs.order_by(run.c.number.desc()).limit(1).scalar_subquery()
    query = select(latest).select_from(task).where(task.c.workspace == workspace, among(connection, task.c.name, names))
    return list(map(_RUN.validate_python, filter(None, connection.scalars(query))))


def newest_runs(
    connection: Connection, workspace: str, name: str | None, up_to: int | None, skip: int, limit: int
) -> list[Run]:
    """Of one task, `up_to` a number if that is given; or of all."""
    query = select(run.c.state).where(run.c.workspace == workspace).offset(skip).limit(limit)
    if name is None:
        query = query.order_by(run.c.created_ms.desc(), run.c.task, run.c.number.desc())
    else:
        query = query.where(run.c.task == name, *(() if up_to is None else [run.c.number <= up_to])).order_by(
            run.c.number.desc()
        )
    return list(map(_RUN.validate_python, connection.scalars(query)))
