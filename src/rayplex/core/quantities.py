"""Amounts as people type them. Each function raises `ValueError` with an example of what it reads."""

import re
from decimal import Decimal

_NUMBER = r"\d{1,20}(?:\.\d{0,20})?|\.\d{1,20}"
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86400, "w": 604800}
_SECONDS |= {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[+-]?\d{1,19}", text.strip()):
        raise _unreadable(text, "a whole number")
    return int(text)


def number(text: str) -> float:
    if not re.fullmatch(rf"[+-]?(?:{_NUMBER})", text.strip()):
        raise _unreadable(text, "a number, such as 2 or 0.5")
    return float(text)


def yes_or_no(text: str) -> bool:
    answer = text.strip().lower()
    if answer not in ("true", "yes", "on", "false", "no", "off"):
        raise _unreadable(text, "true or false")
    return answer in ("true", "yes", "on")


def cpus(text: str) -> float:
    if not (found := re.fullmatch(rf"({_NUMBER})\s*(m?)", text.strip())):
        raise _unreadable(text, "a number of CPUs, such as 2, 0.5 or 500m")
    return float(Decimal(found[1]) / (1000 if found[2] else 1))


def size(text: str) -> int:
    """In bytes. `2G` and `2GB` are decimal, and `2Gi` and `2GiB` binary."""
    found = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgtp])(i?))?b?", text.strip(), re.IGNORECASE)
    # To Docker a lone m is a mebibyte, and to Kubernetes a thousandth of a byte.
    if not found or text.strip().endswith("m"):
        raise _unreadable(text, "a size, such as 2Gi, 512MiB or 2GB")
    power = "kmgtp".index(found[2].lower()) + 1 if found[2] else 0
    return round(Decimal(found[1]) * Decimal(1024 if found[3] else 1000) ** power)


def seconds(text: str) -> float:
    lowered = text.strip().lower()
    if clock := re.fullmatch(r"(\d{1,6}):([0-5]\d):([0-5]\d)", lowered):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    part = rf"({_NUMBER})\s*([a-z]+\s*|$)"
    if len(lowered) < 100 and re.fullmatch(rf"(?:{part})+", lowered):
        parts = [(amount, unit.strip()) for amount, unit in re.findall(part, lowered)]
        units = [_SECONDS.get(unit.removesuffix("s") if len(unit) > 2 else unit) for _, unit in parts]
        if None not in units and (len(parts) == 1 or parts[-1][1]):
            return float(sum(Decimal(amount) * (unit or 0) for (amount, _), unit in zip(parts, units, strict=True)))
    raise _unreadable(text, "a length of time, such as 90 (seconds), 15m, 1h30m or 1:30:00")


def _unreadable(text: str, expected: str) -> ValueError:
    return ValueError(f"{text[:100]!r} is not {expected}")
