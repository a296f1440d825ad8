"""What the nodes, and so every job, get of the server's environment."""

from collections.abc import Mapping

# Neither the server's own secrets, nor the client settings of the shell that started it.
_NEVER = (
    "RAYPLEX_",
    "RAY_AUTH_",
    "RAY_ADDRESS",
    "RAY_API_SERVER_ADDRESS",
    "RAY_DASHBOARD_ADDRESS",
    "RAY_JOB_HEADERS",
    "VIRTUAL_CLUSTER_ID",
)
_POSTGRESQL = ("PGPASS", "PGSERVICE", "PGSSLKEY", "PGSSLPASSWORD")
_S3 = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "FSSPEC_")
_GOOGLE = ("GOOGLE_APPLICATION_CREDENTIALS", "FSSPEC_")
_AZURE = ("AZURE_STORAGE_", "AZURE_CLIENT_SECRET", "FSSPEC_")
_CREDENTIALS = {
    **dict.fromkeys(("postgres", "postgresql"), _POSTGRESQL),
    **dict.fromkeys(("s3", "s3a"), _S3),
    **dict.fromkeys(("gs", "gcs"), _GOOGLE),
    **dict.fromkeys(("az", "abfs", "abfss"), _AZURE),
}
"""By the scheme of a URL: the variables in which its library looks for them."""


def inherited(environment: Mapping[str, str]) -> dict[str, str]:
    """Credentials for a kind of service are the server's own if one of its settings names such a service."""
    urls = (value for name, value in environment.items() if name.startswith("RAYPLEX_") and "://" in value)
    schemes = {url.strip().partition("://")[0].partition("+")[0].lower() for url in urls}
    withheld = (*_NEVER, *(name for scheme in schemes for name in _CREDENTIALS.get(scheme, ())))
    return {name: value for name, value in environment.items() if not name.startswith(withheld)}
