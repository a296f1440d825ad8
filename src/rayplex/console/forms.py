"""Reads a submitted form, and keeps each error with the field that caused it."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from rayplex.api.bodies import MAX_BODY_BYTES, check_size, check_value
from rayplex.core import quantities
from rayplex.core.errors import ConflictError, InvalidError, RayplexError, TooLargeError
from rayplex.core.runtime_envs import MAX_PACKAGE_BYTES
from rayplex.yaml_file import Entry, parse_yaml

_MOST_YAML_BYTES, _MOST_YAML_KEYS = 128 * 2**10, 2000
"""Less than a file may have, since the server does nothing else while it parses."""

_T = TypeVar("_T")


class FieldErrors(InvalidError):
    def __init__(self, by_field: Mapping[str, str]) -> None:
        super().__init__(" ".join(by_field.values()))
        self.by_field = by_field


class Form:
    """Reading goes on after an error, so that all of them are shown at once. `finish` raises them."""

    def __init__(self, data: FormData) -> None:
        self._data = data
        self._errors: dict[str, str] = {}

    @classmethod
    async def of(cls, request: Request, takes_files: bool) -> "Form":
        limit, received = MAX_PACKAGE_BYTES if takes_files else MAX_BODY_BYTES, 0

        async def receive() -> Message:
            nonlocal received
            message = await request.receive()
            received += len(message.get("body", b""))
            check_size(max(received, int(request.headers.get("content-length", 0))), limit)
            return message

        try:
            data = await Request(request.scope, receive).form(max_files=200, max_fields=2000)
        except (ClientDisconnect, HTTPException, ValueError) as error:
            raise InvalidError(f"The form cannot be read: {getattr(error, 'detail', error)}") from error
        for name, value in data.multi_items():
            check_value([name, value if isinstance(value, str) else value.filename], (name,))
        return cls(data)

    async def close(self) -> None:
        await self._data.close()

    def verbatim(self, name: str) -> str:
        """Browsers send each line end as CRLF."""
        return next(iter(self.texts(name)), "").replace("\r\n", "\n").removeprefix("\ufeff")

    def text(self, name: str) -> str:
        return self.verbatim(name).strip()

    def texts(self, name: str) -> list[str]:
        return [each for each in self._data.getlist(name) if isinstance(each, str)]

    def flag(self, name: str) -> bool:
        return name in self._data

    def files(self, name: str) -> list[UploadFile]:
        return [each for each in self._data.getlist(name) if isinstance(each, UploadFile) and each.filename]

    def optional(self, name: str, parse: Callable[[str], _T], check: Callable[[_T], object] | None = None) -> _T | None:
        """None if it is blank, or at fault."""
        with self.blaming(name, ValueError):
            if text := self.text(name):
                check_value(value := parse(text), ())
                if check:
                    check(value)
                return value
        return None

    def required(
        self, name: str, parse: Callable[[str], _T], instead: _T, check: Callable[[_T], object] | None = None
    ) -> _T:
        """`instead` stands in for a value that is at fault, until `finish`."""
        if not self.text(name):
            self.fault(name, "This is required.")
        return instead if (value := self.optional(name, parse, check)) is None else value

    def mapping(
        self, name: str, check: Callable[[Any], object], read: Callable[[Entry], dict[str, Any]] = Entry.mapping
    ) -> dict[str, Any]:
        """Written in YAML or JSON."""

        def parse(text: str) -> dict[str, Any]:
            if len(content := self.verbatim(name).encode()) > _MOST_YAML_BYTES:
                raise TooLargeError(f"This text is larger than the limit of {_MOST_YAML_BYTES // 2**10} KiB.")
            return read(parse_yaml(content, "This text", text.startswith("{"), _MOST_YAML_KEYS))

        return self.optional(name, parse, check) or {}

    def require_seen(self, revision: object, what: str) -> None:
        """The user saw it on opening the form, or in the notice of a later change."""
        if str(revision) not in self.texts("revision"):
            raise ConflictError(f"Someone changed {what} since you opened this form, so nothing was saved.")

    def fault(self, name: str, message: str) -> None:
        self._errors.setdefault(name, message)

    @contextlib.contextmanager
    def blaming(self, name: str, *also: type[Exception]) -> Iterator[None]:
        """Invalid input within this is the field's fault. So are errors of exactly the kinds in `also`."""
        try:
            yield
        except (RayplexError, ValueError) as error:
            if type(error) not in (InvalidError, TooLargeError, *also):
                raise
            self.fault(name, str(error))

    def finish(self) -> None:
        if self._errors:
            raise FieldErrors(self._errors)


def revision_of(settings: object) -> str:
    """For settings that have no revision of their own."""
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def amounts(text: str, parse: Callable[[str], _T]) -> dict[str, _T]:
    found: dict[str, _T] = {}
    for name, equals, amount in (part.rpartition("=") for part in text.split(",") if part.strip()):
        if not equals or name.strip() in found:
            raise ValueError(f"{text[:100]!r} is not a list like a=2, b=1 that has each name once")
        found[name.strip()] = parse(amount)
    return found


def replica_sets(text: str) -> dict[str, int]:
    return amounts(text, quantities.whole_number)
