"""Where a Kubernetes API server is, and who we are to it: from a kubeconfig, or from the pod that we run in."""

import asyncio
import math
import ssl
import time
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from rayplex.core.errors import UnavailableError

POD_TOKEN_S = 60
"""The kubelet replaces a pod's token at least two minutes before it ends."""


@dataclass(frozen=True)
class Credentials:
    url: str
    context: str | None
    headers: dict[str, str] = field(repr=False)
    options: dict[str, Any]
    """For an HTTP session's requests."""
    expires: float
    from_plugin: bool


async def load(kubeconfig: str | None, context: str | None) -> Credentials:
    # It takes half a second, in which the server would answer nobody.
    library = await asyncio.to_thread(import_module, "kubernetes_asyncio")
    settings, expiry = library.client.Configuration(), None
    try:
        if kubeconfig is None:
            library.config.load_incluster_config(settings)
            expires = time.time() + POD_TOKEN_S
        else:
            # The library takes a missing file for an empty one.
            Path(kubeconfig).stat()
            loader = await library.config.load_kube_config(kubeconfig, context, settings, persist_config=False)
            context, expiry = loader.current_context["name"], getattr(loader, "exec_plugin_expiry", None)
            expires = expiry.timestamp() if expiry else math.inf
        tls = await asyncio.to_thread(_tls, settings)
    except Exception as error:
        cause = _cause(error, library.config.ConfigException)
        if kubeconfig is None:
            raise UnavailableError(f"The server is not in a pod, so it needs a kubeconfig: {cause}") from None
        raise UnavailableError(f"The server cannot use the kubeconfig {kubeconfig}: {cause}") from None
    # A token's file may end with a line break.
    token = settings.api_key.get("BearerToken", "").strip()
    options = {"ssl": tls, "proxy": settings.proxy, "server_hostname": settings.tls_server_name}
    headers = {"authorization": token} if token else {}
    return Credentials(settings.host.rstrip("/"), context, headers, options, expires, from_plugin=expiry is not None)


def _tls(settings: Any) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Since 3.13 Python wants certificates to have extensions which kubectl does not, and which older clusters' lack.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _cause(error: Exception, of_the_library: type[Exception]) -> str:
    """Reading a kubeconfig can fail in any way, and many an error quotes the file, tokens and all."""
    if isinstance(error, of_the_library | OSError):
        return str(error).partition("/{")[0]
    if isinstance(error, yaml.YAMLError | UnicodeError):
        return "it is not valid YAML."
    return f"`kubectl config view` may tell what is wrong with it ({type(error).__name__})."
