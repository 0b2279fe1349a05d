"""Where the measured load of nodes comes from."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from volcano_py.api.duration import parse_duration
from volcano_py.scheduling.framework.arguments import Arguments, Period

FRESH_SECONDS = 300
"""How long a sample counts."""
UNREAD_TYPES = ("", "prometheus_adaptor", "elasticsearch")
"""Volcano's word for no source, and those of its sources that we lack."""


class _Tls(Arguments):
    skip_verify: bool = Field(
        False, alias="insecureSkipVerify", description="Whether to accept any certificate."
    )
    ca_file: str = Field("", alias="caFile", description="A file with the CA to trust.")


class MetricsSource(Arguments):
    """The config's top-level key `metrics`."""

    type: str = Field("prometheus", description="No other source is supported.")
    address: str = Field(description="The http or https address of Prometheus.")
    interval: Period = Field("30s", description="The time between polls, at most 4 minutes.")
    tls: _Tls = _Tls()
    token_file: str = Field("", alias="bearerTokenFile", description="A file with a token to send.")

    @property
    def pause(self) -> float:
        """Seconds between requests. With a longer one, samples would go stale in between."""
        return min(parse_duration(self.interval), FRESH_SECONDS - 60)

    @field_validator("type")
    @classmethod
    def _supported(cls, name: str) -> str:
        if name and name in UNREAD_TYPES:
            raise ValueError("this source of Volcano's is not supported; use 'prometheus'")
        if name != "prometheus":
            raise ValueError("should be 'prometheus'")
        return name

    @field_validator("address")
    @classmethod
    def _is_url(cls, address: str) -> str:
        parts = urlsplit(address)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be an http or https address")
        return address.rstrip("/")
