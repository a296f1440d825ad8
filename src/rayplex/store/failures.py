"""Putting a database's errors into words."""


def cause_of(error: Exception) -> str:
    """The driver's first line. The rest, and SQLAlchemy's additions, can quote statements and stored values."""
    original = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
    return str(original).strip().partition("\n")[0]
