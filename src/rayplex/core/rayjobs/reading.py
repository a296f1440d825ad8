"""Takes values out of a configuration, and names the field of any that is wrong."""

import difflib
from collections.abc import Collection
from typing import Any

from rayplex.core.errors import InvalidError
from rayplex.core.names import invalid

MAX_INT = 2**31 - 1


def refusal(path: str, problem: str) -> InvalidError:
    return InvalidError(str(invalid(f"{path} {problem}.")), {"field": path})


def keys(path: str, value: object, known: Collection[str]) -> dict[str, Any]:
    """With each key spelt as it is known. A null counts as left out."""
    if not isinstance(value, dict):
        raise refusal(path or "the RayJob configuration", "must hold keys with values")
    spelling, found = {name.lower(): name for name in known}, {}
    for key, item in value.items():
        where = f"{path}.{key}".lstrip(".")
        if (name := spelling.get(key.lower().replace("_", ""))) is None:
            close = difflib.get_close_matches(key, known, n=1)
            raise refusal(where, f"is not a RayJob field{f'; did you mean {close[0]}' if close else ''}")
        if name in found:
            raise refusal(where, "is given twice")
        found[name] = item
    return {name: item for name, item in found.items() if item is not None}


def flag(path: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise refusal(path, f"must be true or false, not {value!r}")
    return value


def whole(path: str, value: object, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= MAX_INT:
        raise refusal(path, f"must be a whole number from {least} to {MAX_INT}, not {value!r}")
    return value


def amount(path: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= MAX_INT:
        raise refusal(path, f"must be a number of 0 or more, not {value!r}")
    return float(value)


def choice(path: str, value: object, choices: Collection[str]) -> str:
    if (found := next((each for each in choices if each.lower() == str(value).lower()), None)) is None:
        raise refusal(path, f"must be one of {', '.join(choices)}, not {value!r}")
    return found
