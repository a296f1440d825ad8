"""The certificate with which the server or an agent listens."""

import ssl
from pathlib import Path

from rayplex.core.errors import InvalidError


def server_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise InvalidError("Give both --tls-cert and --tls-key, or neither.")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise InvalidError(f"{certificate} and {key} are not a PEM certificate and its unencrypted key.") from error
    return context
