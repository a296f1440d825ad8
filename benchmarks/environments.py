"""One Python environment for each system, with the same versions of everything that they share."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / ".peers"
_LOCKED = ["-r", str(ROOT / "requirements.lock")]
_CONTENTS = {
    "stock": _LOCKED,
    "rayplex": [*_LOCKED, "--reinstall-package", "rayplex", str(ROOT)],
    "ant": ["ant-ray[default]==2.44.1.1", "click<8.3"],
}


def bin_folder(name: str) -> Path:
    return FOLDER / name / "bin"


def install_all() -> None:
    uv = str(Path(sys.executable).with_name("uv"))
    for name, contents in _CONTENTS.items():
        print(f"Installing {name}", file=sys.stderr)
        subprocess.run(
            [uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, FOLDER / name], check=True
        )
        python = str(bin_folder(name) / "python")
        subprocess.run(
            [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *contents], check=True
        )
