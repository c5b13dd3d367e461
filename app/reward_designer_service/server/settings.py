"""The service's settings, each read from a `REWARD_DESIGNER_*` environment variable."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from reward_designer_service.server.machine import count_available_cores

ENV_PREFIX = "REWARD_DESIGNER_"
DEFAULT_PORT = 8000
LowercaseString = Annotated[str, AfterValidator(str.lower)]


def _split_on_commas(value: str | list[str]) -> list[str]:
    if not isinstance(value, str):
        return value
    items = [item.strip() for item in value.split(",") if item.strip()]
    if value and not items:
        raise ValueError("expected a comma-separated list with at least one item")
    return items


def _ignore_kubernetes_service_link(port: Any) -> Any:
    """Replace tcp://… with the default port. Kubernetes sets PORT to that if a Service is named reward-designer."""
    return DEFAULT_PORT if str(port).startswith("tcp://") else port


def _normalize_root_path(path: str) -> str:
    """Return `path` with a leading slash and no trailing slash; "" for the root."""
    return f"/{path.strip('/')}".rstrip("/")


class Settings(BaseSettings):
    """The server's configuration, as documented in docs/service.md. Durations are in seconds."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, allow_inf_nan=False)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_ignore_kubernetes_service_link)] = DEFAULT_PORT
    root_path: Annotated[str, AfterValidator(_normalize_root_path)] = ""
    api_keys: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_on_commas)] = []
    allowed_hosts: Annotated[list[LowercaseString], NoDecode, BeforeValidator(_split_on_commas)] = []

    workers: PositiveInt = Field(default_factory=lambda: min(count_available_cores(), 8))
    queue_size: int = Field(64, ge=0)
    worker_memory_mb: PositiveInt = 4096
    max_time_limit: PositiveFloat = 600
    max_job_time_limit: PositiveFloat = 86_400

    upload_timeout: PositiveFloat = 30
    max_body_bytes: PositiveInt = 128 * 2**20
    max_states: PositiveInt = 500_000
    max_transitions: PositiveInt = 2_000_000
    max_features: PositiveInt = 2_000_000
    max_simulated_steps: PositiveInt = 5_000_000_000

    data_dir: Path | None = None
    database_url: SecretStr | None = None
    job_queue_size: PositiveInt = 1000
    job_ttl: PositiveFloat = 7 * 86_400
    job_takeover: float = Field(30, ge=1)

    @property
    def call_limits(self) -> dict[str, Any]:
        """The resource limits of one call, as keyword arguments for `Call`."""
        limits = {
            "bytes": self.max_body_bytes,
            "states": self.max_states,
            "transitions": self.max_transitions,
            "features": self.max_features,
            "simulated_steps": self.max_simulated_steps,
        }
        return {"limits": limits, "memory_mb": self.worker_memory_mb}
