"""Values as pages show them, and as forms take them back. The public functions are the templates' filters."""

import html
import re
import time
import zlib
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import yaml
from markupsafe import Markup, escape

from rayplex.core.names import PRIMARY, SEPARATOR

HUES = 8
_OPENING_WORD = re.compile(r"(the|there|give|cannot|everyone) |an? (?!is )")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TONES = {
    "good": ("READY", "HEALTHY", "SUCCEEDED", "inside", "helper"),
    "active": ("RUNNING", "busy"),
    "waiting": (
        "CREATING",
        "STARTING",
        "STOPPING",
        "UPDATING",
        "DELETING",
        "PENDING",
        "draining",
        "reserved",
        "stopping",
    ),
    "bad": ("UNHEALTHY", "FAILED", "outside", "bypassed", "dead"),
}
_TONE_OF = {status: tone for tone, statuses in _TONES.items() for status in statuses}
_CONTROLS = {
    "up": "Start, on its page,",
    "cluster start": "Start, on its page,",
    "cluster logs": "Diagnostic Logs",
    "cluster cleanup": "Clean Up Resources",
    "job release": "Release",
    "task resume": "Resume",
    "task update": "Task Resource Configuration",
}
"""What does in the console what each command does."""
_COMMAND = re.compile(rf"`rayplex ({'|'.join(_CONTROLS)})(?: [^`]*)?`")


def sentence(message: str) -> str:
    """A message in the console's words. It may start with a name, whose case must stay."""
    cause = _as_on_screen(message.removeprefix("Invalid request, ")).replace("No enough", "Not enough")
    if _OPENING_WORD.match(cause):
        cause = cause[0].upper() + cause[1:]
    return cause if cause.endswith((".", "?")) else f"{cause}."


def prose(message: str | None) -> Markup:
    """Messages put commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(_as_on_screen(message or "")))))


def status(value: Enum | str) -> Markup:
    """Each tone also has a shape of its own."""
    word = value.value if isinstance(value, Enum) else value
    return Markup(f'<span class="status {_TONE_OF.get(word, "quiet")}">{escape(word)}</span>')


def options(offered: Iterable[tuple[object, object]], current: object) -> Markup:
    """Of a selector, which can have a thousand. A template's loop would take several times as long."""
    written = (
        (html.escape(str(value)), " selected" * (value == current), html.escape(str(text))) for value, text in offered
    )
    return Markup("".join(f'<option value="{value}"{flag}>{text}</option>' for value, flag, text in written))


def moment(at_ms: int | None, style: str = "time") -> Markup:
    """In UTC, until the page's script puts it in the reader's time zone."""
    if at_ms is None:
        return Markup("—")
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at_ms / 1000))
    return Markup(f'<time datetime="{stamp}" data-style="{escape(style)}">{stamp[:10]} {stamp[11:16]} UTC</time>')


def period_name(start_ms: int, period: str) -> str:
    return time.strftime({"hour": "%H:00", "month": "%b %Y"}.get(period, "%b %d"), time.gmtime(start_ms / 1000))


def number(value: float | None) -> str:
    return "" if value is None else f"{value:f}".rstrip("0").rstrip(".")


def figure(value: float | None) -> str:
    """Rounded, for reading only."""
    if value is None:
        return "—"
    return f"{value:,.0f}" if value >= 100 else number(float(f"{value:.3g}"))


def size(amount: int | None) -> str:
    """Exact, so that a form that is saved unchanged changes nothing."""
    if amount is None:
        return ""
    units = (("Ti", 2**40), ("Gi", 2**30), ("G", 10**9), ("Mi", 2**20), ("M", 10**6))
    return next((f"{amount // each}{unit}" for unit, each in units if amount and amount % each == 0), str(amount))


def pairs(amounts: Mapping[str, float] | None, without: str = "") -> str:
    return ", ".join(f"{name}={number(each)}" for name, each in sorted((amounts or {}).items()) if name != without)


def as_yaml(value: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(value), sort_keys=False, allow_unicode=True) if value else ""


def holder(cluster_id: str) -> str:
    return cluster_id.replace(PRIMARY, "Primary").replace(SEPARATOR, " / ")


def hue(cluster_id: str, among: Mapping[str, int]) -> str:
    """A class that colours it. One that is no longer `among` the living still keeps to one colour."""
    if cluster_id == PRIMARY:
        return "hue-none"
    return f"hue-{among.get(cluster_id, zlib.crc32(cluster_id.encode())) % HUES}"


def plain(log: str) -> str:
    return _TERMINAL_CODES.sub("", log)


def marked(text: str, wanted: str) -> Markup:
    parts = re.split(f"({re.escape(wanted)})", text, flags=re.IGNORECASE)
    return Markup().join(Markup("<mark>%s</mark>") % part if index % 2 else part for index, part in enumerate(parts))


def _as_on_screen(message: str) -> str:
    return _COMMAND.sub(lambda found: _CONTROLS[found[1]], message).replace(PRIMARY, "Primary")
