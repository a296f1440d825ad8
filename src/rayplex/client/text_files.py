"""Small text files that people write: requirements, ignore lists, tokens and certificates."""

from pathlib import Path

from rayplex.core.errors import InvalidError

MAX_BYTES = 2**20


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InvalidError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return content


def read_text(path: Path) -> str:
    """A stray byte, as in a comment from an old editor, is kept in the way that Python keeps one in a file's name."""
    text = read_bytes(path).decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise InvalidError(f"{path} is not text in UTF-8. If it is UTF-16, as from PowerShell, save it as UTF-8.")
    return text


def read_token(path: Path) -> str:
    token = read_text(path).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InvalidError(f"{path} must hold a token on one line, and nothing else.")
    return token
