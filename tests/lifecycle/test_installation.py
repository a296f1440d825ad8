"""The package as users get it."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.deployment import BIN, Deployment, clean_environment

pytestmark = pytest.mark.ray

ROOT = Path(__file__).parents[2]


def test_the_demo():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "search##train: indivisible" in done.stdout
    assert done.stdout.count("ran on") == 2


def test_the_wheel_is_a_client_alone_and_the_whole_product_with_the_servers_libraries(plex, tmp_path, new_home):
    subprocess.run([BIN / "uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "env", symlinks=True)
    bin_folder = tmp_path / "env/bin"
    subprocess.run(
        [BIN / "uv", "pip", "install", "--quiet", "--python", bin_folder / "python", *tmp_path.glob("*.whl")],
        check=True,
    )

    bare = Deployment(tmp_path, bin_folder, **plex.variables)
    assert bare.shell("python", "-c", "import ray", check=False).returncode != 0
    (tmp_path / "project").mkdir()
    (tmp_path / "project/main.py").write_text("print('from a bare client')")
    assert (
        "from a bare client"
        in bare.rayplex("job", "submit", "--working-dir", "project", "--", "python", "main.py").stdout
    )
    assert "pip install '.[server]'" in bare.rayplex("up", check=False).stderr

    # This environment's libraries stand in for a second download. Their folder comes after the wheel's own.
    (site_packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    whole = new_home(bin_folder=bin_folder)
    whole.up("--nodes", "a=1")
    program = "import ray, rayplex; ray.init(); print(rayplex.__file__, ray.get_runtime_context().virtual_cluster_id)"
    assert (
        f"{site_packages}/rayplex/__init__.py kPrimaryClusterID"
        in whole.rayplex("job", "submit", "--", "python", "-c", program).stdout
    )
