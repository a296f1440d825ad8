"""Published tasks that run as services."""

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, select

from rayplex.core.serving import Service
from rayplex.store.database import put_row
from rayplex.store.schema import service

_SERVICE = TypeAdapter(Service)


def load_all(connection: Connection) -> list[Service]:
    return list(map(_SERVICE.validate_python, connection.scalars(select(service.c.state))))


def put(connection: Connection, saved: Service) -> None:
    state = _SERVICE.dump_python(saved, mode="json")
    put_row(connection, service, {"workspace": saved.workspace, "task": saved.task, "state": state})


def remove(connection: Connection, gone: Service) -> None:
    connection.execute(delete(service).where(service.c.workspace == gone.workspace, service.c.task == gone.task))
