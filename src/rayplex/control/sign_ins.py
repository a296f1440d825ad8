"""How a browser signs in to the console, and stays so."""

import base64
import hashlib
import hmac
from functools import cached_property
from typing import TYPE_CHECKING

from rayplex.control.passes import Passes
from rayplex.control.people import People
from rayplex.core.errors import UnauthorizedError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

TICKET_S, SESSION_S = 300, 12 * 3600
_MOST_TICKETS = 1000


class SignIns:
    """A session is the user's token, encrypted. So it outlives the server's process, and ends with the token."""

    def __init__(self, people: People, home_token: str) -> None:
        self._people = people
        self._key = hmac.digest(home_token.encode(), b"console sessions", "sha256")
        self._tickets: Passes[str] = Passes(TICKET_S, _MOST_TICKETS)
        self.server_id = hashlib.sha256(self._key).hexdigest()[:8]
        """Tells the sessions of two servers on one host apart."""

    def ticket(self, token: str) -> str:
        """It stands for the token, once and briefly, and so may be put in a link."""
        self._people.authenticate(token)
        return self._tickets.issue(token)

    def redeem(self, ticket: str) -> str:
        if (token := self._tickets.redeem(ticket)) is None:
            raise UnauthorizedError("That link has been used, or is too old. `rayplex console` makes a new one.")
        return self.session(token)

    def session(self, token: str) -> str:
        self._people.authenticate(token)
        return self._cipher.encrypt(token.encode()).decode()

    def token_in(self, session: str) -> str:
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher.decrypt(session, SESSION_S).decode()
        except (InvalidToken, ValueError):
            raise UnauthorizedError("You are not signed in.") from None

    @cached_property
    def _cipher(self) -> "Fernet":
        # Importing it would slow every start of the server.
        from cryptography.fernet import Fernet

        return Fernet(base64.urlsafe_b64encode(self._key))
