"""The templates. Whatever is put into one is escaped, unless it is `Markup`."""

import hashlib
import inspect
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rayplex.console import words
from rayplex.console.routing import ROOT
from rayplex.core import wording
from rayplex.core.access import Role
from rayplex.core.clusters import DEFAULT_GROUP
from rayplex.core.names import PRIMARY

STATIC_FOLDER = Path(__file__).with_name("static")
_CONTENT = b"".join(each.read_bytes() for each in sorted(STATIC_FOLDER.iterdir()))
STATIC = f"{ROOT}/static/{hashlib.sha256(_CONTENT).hexdigest()[:12]}"
"""It changes with the files, so a browser can keep them for good."""

TEMPLATES = Environment(
    loader=PackageLoader("rayplex.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(ADMIN=Role.ADMIN, DEFAULT_GROUP=DEFAULT_GROUP, PRIMARY=PRIMARY, STATIC=STATIC, zip=zip)
TEMPLATES.globals["CHOICE"] = "{choice}"
TEMPLATES.filters.update(
    {
        name: function
        for module in (words, wording)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    }
)
