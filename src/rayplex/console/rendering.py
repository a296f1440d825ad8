"""The templates. Whatever is put into one is escaped, unless it is `Markup`."""

import inspect

from jinja2 import Environment, PackageLoader, StrictUndefined

from rayplex.console import words
from rayplex.core import wording
from rayplex.core.access import Role
from rayplex.core.clusters import DEFAULT_GROUP
from rayplex.core.names import PRIMARY

TEMPLATES = Environment(
    loader=PackageLoader("rayplex.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals.update(ADMIN=Role.ADMIN, DEFAULT_GROUP=DEFAULT_GROUP, PRIMARY=PRIMARY, zip=zip)
TEMPLATES.filters.update(
    {
        name: function
        for module in (words, wording)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
    }
)
