"""The base of what the server returns."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda marked: marked


_R = TypeVar("_R", bound="Record")
_T = TypeVar("_T")
_preparing = threading.Lock()
_field_names: dict[type, list[str]] = {}


@dataclass_transform(frozen_default=True)
class Record:
    """Each subclass is a frozen dataclass from its first use. Making them all at import would slow every command."""

    def __new__(cls: type[_R], *_: Any, **__: Any) -> _R:
        _prepared(cls)
        return object.__new__(cls)

    @classmethod
    def parse(cls: type[_R], data: Mapping[str, Any]) -> _R:
        return build(cls, data)


def build(model: type[_T], data: Mapping[str, Any], **converted: object) -> _T:
    """Fields that a newer server adds are left out."""
    if model not in _field_names:
        _field_names[model] = [each.name for each in fields(_prepared(model))]
    return model(**{name: data.get(name) for name in _field_names[model]} | converted)


def _prepared(model: Any) -> Any:
    with _preparing:
        return model if "__dataclass_fields__" in vars(model) else dataclass(frozen=True)(model)
