"""A YAML or JSON file on this machine."""

from pathlib import Path

from rayplex.client.text_files import read_bytes
from rayplex.yaml_file import Entry, parse_yaml


def read_yaml(path: Path) -> Entry:
    return parse_yaml(read_bytes(path), path, is_json=path.suffix.lower() == ".json")
