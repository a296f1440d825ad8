import zipfile

import pytest

from rayplex.cli.yaml_file import read_yaml
from rayplex.client import InvalidError
from rayplex.client.packaging import Uploader


def uploads(runtime_env):
    uploaded = {}

    def upload(name, content):
        uploaded[f"gcs://{name}"] = sorted(zipfile.ZipFile(content).namelist())

    return Uploader(lambda name: True, upload, runtime_env).runtime_env(), uploaded


@pytest.fixture
def project(tmp_path):
    for name in ["main.py", "big.bin", "data/keep.txt", "data/skip.txt", "build/x", ".git/HEAD", "lib/__init__.py"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "empty").mkdir()
    (tmp_path / "data/loop").symlink_to(tmp_path)
    (tmp_path / ".gitignore").write_bytes("build/\r\n\r\n.*ignore\r\n".encode("utf-8-sig"))
    (tmp_path / "data/.rayignore").write_text("skip.txt")
    return tmp_path


def test_ignored_files_stay_behind(project):
    portable, uploaded = uploads({"working_dir": project, "py_modules": [project / "lib"], "excludes": ["*.bin"]})
    assert uploaded[portable["working_dir"]] == ["data/keep.txt", "empty/", "lib/__init__.py", "main.py"]
    assert uploaded[portable["py_modules"][0]] == ["lib/__init__.py"]


def test_a_packages_name_follows_its_content(project):
    def name():
        return uploads({"working_dir": project})[0]["working_dir"]

    before = name()
    (project / "main.py").touch()
    assert name() == before
    (project / "main.py").write_text("main.pz")
    assert name() != before


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InvalidError, match="nowhere does not exist"):
        uploads({"working_dir": tmp_path / "nowhere"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pip: [a", "line 1: while parsing"),
        ("- a", "must hold keys"),
        (
            "a: &a [1]\n"
            + "".join(f"{n}: &{n} [{f'*{m},' * 9}]\n" for m, n in zip("abcdefgh", "bcdefghi", strict=True)),
            "expands",
        ),
    ],
)
def test_a_bad_runtime_env_file_is_named(tmp_path, text, cause):
    (tmp_path / "env.yaml").write_text(text)
    with pytest.raises(InvalidError, match=cause):
        read_yaml(tmp_path / "env.yaml").mapping()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "n: 1\r\n\r\nflag: True\r\nday: 2024-01-02"),
        ("a.JSON", '{\r\n\t"n": 1,\n\t"flag": true, "day": "2024-01-02"}'),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, encoding, name, text):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_yaml(tmp_path / name).mapping() == {"n": 1, "flag": True, "day": "2024-01-02"}
