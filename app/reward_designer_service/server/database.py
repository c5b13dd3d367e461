"""The job store's database URL and engine options, from the settings. No error message quotes `DATABASE_URL`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from reward_designer_service.server.machine import StartupError, create_default_data_directory
from reward_designer_service.server.settings import ENV_PREFIX, Settings

# An unresponsive connection is closed within seconds, so that the pool can reconnect.
POSTGRES_TIMEOUTS = {"connect_timeout": 3, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 10_000}
SECRET_PARAMETERS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
URL_SYNTAX = "expected postgresql://user:password@host:port/database, with special characters percent-encoded"
# libpq's "host1:port1,host2:port2", which SQLAlchemy accepts only as query parameters.
HOST_LIST = re.compile(r"(?P<prefix>[\w+]+://(?:[^@]*@)??)(?P<hosts>[^/?@]*,[^/?@]*)(?P<suffix>/[^@?]*(?:\?.*)?)")


@dataclass(frozen=True)
class Database:
    """Connection parameters. `url` holds no secret, so libraries may log it; the secrets are in `connect_args`."""

    url: sa.URL
    connect_args: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Parse `DATABASE_URL`, or create an SQLite file in `DATA_DIR` if it is not set.

        Raises:
            StartupError: `DATABASE_URL` is invalid.
            OSError: `DATA_DIR` is not writable.
        """
        if not settings.database_url:
            path = _create_sqlite_file(settings.data_dir or create_default_data_directory())
            return cls(sa.URL.create("sqlite", database=str(path)))
        url = _parse_url(settings.database_url.get_secret_value())
        if url.get_backend_name() == "sqlite":
            return cls(url)
        secrets = {"password": url.password} if url.password else {}
        secrets |= {name: values[-1] for name, values in url.normalized_query.items() if name in SECRET_PARAMETERS}
        public_url = sa.URL.create(
            "postgresql+psycopg", url.username, None, url.host, url.port, url.database, url.query
        )
        return cls(public_url.difference_update_query(SECRET_PARAMETERS), POSTGRES_TIMEOUTS | secrets)

    @property
    def engine_options(self) -> dict[str, Any]:
        """Keyword arguments for `sqlalchemy.create_engine`; a copy, because DBOS modifies them."""
        return {"hide_parameters": True, "pool_pre_ping": True, "connect_args": dict(self.connect_args)}


def create_startup_error(error: Exception) -> StartupError:
    """Wrap a database error. Only the first line of its message is used, because the others quote the SQL."""
    cause = str(getattr(error, "orig", error)).partition("\n")[0]
    return StartupError(f"The job store cannot be opened: {cause}")


def _create_sqlite_file(data_directory: Path) -> Path:
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data_directory.resolve() / "jobs.sqlite"
    path.touch(mode=0o600)  # it holds users' models
    return path


def _parse_url(text: str) -> sa.URL:
    text = text.strip()
    try:
        if match := HOST_LIST.fullmatch(text):
            addresses = [sa.make_url(f"postgresql://{address}") for address in match["hosts"].split(",")]
            hosts = ",".join(address.host or "" for address in addresses)
            ports = ",".join(str(address.port or "") for address in addresses)
            url = sa.make_url(match["prefix"] + match["suffix"]).update_query_dict({"host": hosts, "port": ports})
        else:
            url = sa.make_url(text)
    except ValueError, sa.exc.ArgumentError:
        raise _create_url_error(URL_SYNTAX) from None
    if url.get_backend_name() == "sqlite":
        return url
    if url.get_backend_name() not in ("postgres", "postgresql") or _has_unescaped_at_sign(url, text):
        raise _create_url_error(URL_SYNTAX)
    if not url.database:
        raise _create_url_error("the database name is missing; add it as the path, as in postgresql://host/database")
    return url


def _has_unescaped_at_sign(url: sa.URL, text: str) -> bool:
    """Detect an "@" in the password, which moves its remainder into the host or database name that errors quote."""
    names = [name for name in (url.host, url.database) if name and name in text]
    return any("@" in name for name in names) or "password=" in (url.password or "")


def _create_url_error(cause: str) -> StartupError:
    return StartupError(f"{ENV_PREFIX}DATABASE_URL: {cause}.")
