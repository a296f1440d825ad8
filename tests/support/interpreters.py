import sysconfig
import venv
from pathlib import Path


def interpreter_without_rayplex(folder):
    """Another environment, which has every installed package but ours: a `.pth` line's folder has no `.pth` run."""
    venv.create(folder, symlinks=True)
    (site_packages,) = folder.glob("lib/python*/site-packages")
    links = folder / "links"
    links.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "rayplex" not in entry.name:
            (links / entry.name).symlink_to(entry)
    (site_packages / "links.pth").write_text(str(links))
    return folder / "bin" / "python"
