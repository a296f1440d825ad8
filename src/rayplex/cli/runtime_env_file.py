"""Reads the file of `--runtime-env`."""

import json
from pathlib import Path
from typing import Any

from rayplex.client import InvalidError
from rayplex.core.runtime_envs import MAX_RUNTIME_ENV_BYTES


def read_runtime_env(path: Path) -> dict[str, Any]:
    import yaml

    if path.stat().st_size > MAX_RUNTIME_ENV_BYTES:
        raise InvalidError(f"{path} is larger than a runtime environment may be ({MAX_RUNTIME_ENV_BYTES} bytes).")
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
        # Aliases can make a small file enormous, and YAML has values, such as dates, that JSON has not.
        size = 0
        for piece in json.JSONEncoder().iterencode(content):
            size += len(piece)
            if size > MAX_RUNTIME_ENV_BYTES:
                raise ValueError(f"it expands to more than {MAX_RUNTIME_ENV_BYTES} bytes")
    except TypeError as error:
        raise InvalidError(f"{path} has a date or another value that must be put in quotes ({error}).") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidError(f"{path} is not usable YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise InvalidError(f"{path} must hold a mapping, such as `pip: [numpy]`.")
    return content
