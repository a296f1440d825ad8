"""Runtime environments, and the uploaded packages that they name."""

import difflib
import json
import re
from collections.abc import Mapping
from typing import Any

from rayplex.core.names import invalid

UPLOADED = "gcs://"
MAX_PACKAGE_BYTES = 100 * 2**20
"""The most that Ray's dashboard takes in one request."""
MAX_RUNTIME_ENV_BYTES = 100 * 2**10
"""Ray hands a runtime environment to each process in one argument, and Linux limits those to 128 KiB."""

_FIELDS = ("working_dir", "py_modules", "py_executable", "env_vars", "excludes", "conda", "config", "pip", "uv")
_PACKAGE_NAME = re.compile(r"[\w.+!-]{1,200}?(?P<extension>\.(zip|whl|tgz|tar\.gz|tar\.xz))", re.ASCII)


def check_package_name(name: str) -> None:
    if not _PACKAGE_NAME.fullmatch(name) or (name.endswith(".whl") and name.count("-") not in (4, 5)):
        raise invalid(f"{name!r} is not the name of a zip, tar.gz, tar.xz or wheel file.")


def check_runtime_env(runtime_env: Mapping[str, Any]) -> None:
    """Only what we rely on, or would rather refuse now than see fail later. Ray checks the rest."""
    try:
        size = len(json.dumps(runtime_env, allow_nan=False, ensure_ascii=False).encode())
    except (ValueError, RecursionError) as error:
        raise invalid(f"the runtime_env is not valid JSON: {error}.") from error
    if size > MAX_RUNTIME_ENV_BYTES:
        raise invalid(f"the runtime_env has {size} bytes, and the limit is {MAX_RUNTIME_ENV_BYTES}.")
    # Ray takes any other key for a plug-in's, and ignores it if there is none.
    for key in runtime_env.keys() - _FIELDS:
        if close := difflib.get_close_matches(key.lower(), _FIELDS, n=1, cutoff=0.8):
            raise invalid(f"runtime_env.{key} is not a field; did you mean {close[0]}?")
    for field in ("container", "image_uri"):
        if runtime_env.get(field):
            raise invalid(f"runtime_env.{field} is not supported: Ray does not let the fence into such a container.")
    env_vars = runtime_env.get("env_vars") or {}
    if not isinstance(env_vars, dict):
        raise invalid("runtime_env.env_vars must map names to strings.")
    for name, value in env_vars.items():
        if not isinstance(value, str):
            raise invalid(f"runtime_env.env_vars.{name} must be a string; put {value!r} in quotes.")
    if not isinstance(runtime_env.get("py_modules") or [], list):
        raise invalid("runtime_env.py_modules must be a list.")
    for uri in _uris(runtime_env):
        if not isinstance(uri, str) or "://" not in uri:
            raise invalid(f"{uri!r} in the runtime_env is not a URI. Upload the files and name the package instead.")


def uploaded_packages(runtime_env: Mapping[str, Any]) -> list[str]:
    return [uri.removeprefix(UPLOADED) for uri in _uris(runtime_env) if uri.startswith(UPLOADED)]


def delivered_name(name: str, digest: str) -> str:
    """The name under which Ray gets a package. Nodes cache by name, so it has to change with the content."""
    match = _PACKAGE_NAME.fullmatch(name)
    assert match, "checked at upload"
    if match["extension"] != ".whl":
        return f"_ray_pkg_{digest[:40]}{match['extension']}"
    # pip reads a wheel's name, and the build tag is the one part that is free.
    distribution, version, *rest = name.split("-")
    return "-".join((distribution, version, f"0{digest[:20]}", *rest[-3:]))


def as_delivered(runtime_env: Mapping[str, Any], digests: Mapping[str, str]) -> dict[str, Any]:
    return with_uris(runtime_env, {name: UPLOADED + delivered_name(name, digest) for name, digest in digests.items()})


def with_uris(runtime_env: Mapping[str, Any], uris: Mapping[str, str]) -> dict[str, Any]:
    """`uris` has where each uploaded package is to be found."""
    renamed = {UPLOADED + name: uri for name, uri in uris.items()}
    delivered = dict(runtime_env)
    if working_dir := runtime_env.get("working_dir"):
        delivered["working_dir"] = renamed.get(working_dir, working_dir)
    if modules := runtime_env.get("py_modules"):
        delivered["py_modules"] = [renamed.get(uri, uri) for uri in modules]
    return delivered


def _uris(runtime_env: Mapping[str, Any]) -> list[Any]:
    working_dir = runtime_env.get("working_dir")
    return [*([working_dir] if working_dir else ()), *(runtime_env.get("py_modules") or ())]
