"""Column types that behave alike on SQLite and PostgreSQL."""

from sqlalchemy import BigInteger, Dialect, Integer, String, TypeDecorator

Whole = BigInteger().with_variant(Integer, "sqlite")
"""64 bits. SQLite's INTEGER has them, and only under that name does it number rows."""


class Words(TypeDecorator[str]):
    """Text, in the order of its bytes. What a database cannot hold is replaced, so that no text fails a transaction."""

    impl = String().with_variant(String(collation="C"), "postgresql")
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or (value.isascii() and "\0" not in value):
            return value
        whole_characters = value.encode(errors="replace").decode()
        return whole_characters.replace("\0", "\ufffd") if dialect.name == "postgresql" else whole_characters
