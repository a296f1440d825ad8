"""A file gives the same result however it was saved, or a message that names the cause."""

import pytest

from rayplex.cli.yaml_file import read_yaml
from rayplex.client import InvalidError
from rayplex.client.packaging import Uploader
from rayplex.client.text_files import read_token


def requirements(path):
    return Uploader(None, None, {"pip": str(path)}).runtime_env()["pip"]


def ignoring(path):
    return Uploader(lambda _: False, None, {"working_dir": path.parent}).runtime_env()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_requirements_are_read_as_pip_reads_them(tmp_path, encoding):
    text = "# für Ann\r\n\r\nnumpy==2.0 \\\r\n    --hash=sha256:1\r\n  a @ file:///a#egg=a  # why \r\nlast"
    (tmp_path / "r.txt").write_bytes(text.encode(encoding))
    assert requirements(tmp_path / "r.txt") == ["numpy==2.0 --hash=sha256:1", "a @ file:///a#egg=a", "last"]


def test_a_token_is_read_without_what_an_editor_adds(tmp_path):
    (tmp_path / "token").write_bytes("\r\n abc \r\n\r\n".encode("utf-8-sig"))
    assert read_token(tmp_path / "token") == "abc"


@pytest.mark.parametrize("content", [b"", b"\n", b"one\ntwo"])
def test_a_token_file_without_one_token_is_refused(tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(InvalidError, match="must hold a token"):
        read_token(tmp_path / "token")


@pytest.mark.parametrize("read", [requirements, ignoring, read_token])
def test_utf_16_is_named_rather_than_misread(tmp_path, read):
    (tmp_path / ".gitignore").write_bytes("secret.txt".encode("utf-16"))
    with pytest.raises(InvalidError, match="UTF-16"):
        read(tmp_path / ".gitignore")


@pytest.mark.parametrize("read", [requirements, ignoring, read_token, read_yaml])
def test_a_huge_file_is_refused_unread(tmp_path, read):
    with (tmp_path / ".gitignore").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InvalidError, match="limit of 1 MiB"):
        read(tmp_path / ".gitignore")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("env_vars:\n\tA: b", "line 2: it is indented with a tab"),
        ("env_vars:\n\xa0\xa0A: b", "line 2: there is a no-break space"),
        ("a:\xa0b\nc: d", "line 1: there is a no-break space"),
        ("pip:\n  - a\nenv_vars:\n  A:\xa0b", "line 3: there is a no-break space"),
        ("```yaml\na: b\n```", "line 1: this is a fence"),
        ("// why\na: b", "line 1: comments start with #"),
        ("a: " + "[" * 41 + "]" * 41, "40 levels"),
        ("a: " + "[" * 2000, "more than 40 deep"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 1000}]", "expands past the limit of 4 MiB"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_what_is_wrong_with_a_yaml_file_is_named(tmp_path, text, cause):
    (tmp_path / "env.yaml").write_text(text)
    with pytest.raises(InvalidError, match=cause):
        read_yaml(tmp_path / "env.yaml")


def test_a_json_file_has_jsons_numbers(tmp_path):
    (tmp_path / "env.json").write_text('{"a": 1e3, "b": -2.5E-1, "c": "1e3", "d": "a:\xa0b"}')
    assert read_yaml(tmp_path / "env.json").mapping() == {"a": 1000, "b": -0.25, "c": "1e3", "d": "a:\xa0b"}
