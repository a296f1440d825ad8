"""The runtime as the zip file that travels with every job."""

import hashlib
import io
import zipfile
from pathlib import Path

from rayplex import runtime
from rayplex.runtime.environment import PACKAGE

_LOADER = "sitecustomize.py"


def build() -> tuple[str, bytes]:
    """The package's name, which follows its content, and the content."""
    folder = Path(runtime.__file__).parent
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for source in sorted(folder.rglob("*.py")):
            name = source.relative_to(folder).as_posix()
            archive.writestr(zipfile.ZipInfo(name if name == _LOADER else f"{PACKAGE}/{name}"), source.read_bytes())
    content = buffer.getvalue()
    return f"_ray_pkg_{PACKAGE}_{hashlib.sha256(content).hexdigest()[:16]}.zip", content
