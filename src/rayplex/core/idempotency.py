"""A run or cluster made under an idempotency key has the key's digest in its uid, and is found again by that."""

import hashlib


def digest_of(key: str, *scope: object) -> str:
    """As long as a uid. `scope` is whatever else a repeat has to have in common with the first request."""
    return hashlib.sha256(ascii((key, *scope)).encode()).hexdigest()[:32]
