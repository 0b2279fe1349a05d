"""The measured load of nodes: where it comes from, and the plugins that read it."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, TypeAlias
from urllib.parse import urlsplit

import numpy as np
from pydantic import Field, field_validator

from volcano_py.api.duration import parse_duration
from volcano_py.cluster.nodes.nodes import Scores
from volcano_py.scheduling.eviction.rounds import Period
from volcano_py.scheduling.framework.hooks import A, Arguments, Number, Plugin

FRESH_SECONDS = 300

Samples: TypeAlias = Mapping[str, tuple[float, float]]
"""By node, the fractions of its CPU and memory that are in use."""

Percent: TypeAlias = Annotated[Number, Field(le=100)]


class _Tls(Arguments):
    skip_verify: bool = Field(False, alias="insecureSkipVerify")
    ca_file: str = Field("", alias="caFile")


class MetricsSource(Arguments):
    """The config's top-level key `metrics`."""

    type: str = "prometheus"
    address: str
    interval: Period = "30s"
    tls: _Tls = _Tls()
    token_file: str = Field("", alias="bearerTokenFile")

    @property
    def pause(self) -> float:
        """Seconds between requests. With a longer one, samples would go stale in between."""
        return min(parse_duration(self.interval), FRESH_SECONDS - 60)

    @field_validator("type")
    @classmethod
    def _supported(cls, name: str) -> str:
        if name in ("prometheus_adaptor", "elasticsearch"):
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


class LoadAware(Plugin[A]):
    """Is given samples between sessions, and forgets them when no new ones come."""

    samples: Samples = MappingProxyType({})
    _fresh_until = math.inf

    @property
    def window(self) -> float:
        """The seconds over which its samples are averaged."""
        return 600

    def take(self, samples: Samples, now: float) -> None:
        self.samples, self._fresh_until = samples, now + FRESH_SECONDS

    def inherit(self, previous: "LoadAware[A]") -> None:
        if previous.window == self.window:
            self.samples, self._fresh_until = previous.samples, previous._fresh_until

    def open_session(self, now: float) -> None:
        if self.samples and now > self._fresh_until:
            self.take({}, now)

    def by_row(self, samples: Samples) -> Scores:
        """CPU and memory by node, and NaN where a node has no sample."""
        pairs = [samples.get(node.name, (math.nan, math.nan)) for node in self.cluster.nodes.rows]
        return np.array(pairs, np.float64).reshape(-1, 2).T
