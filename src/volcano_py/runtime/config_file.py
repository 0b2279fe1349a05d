"""The scheduler config on disk."""

import logging
from pathlib import Path

from volcano_py import metrics
from volcano_py.document import MAX_BYTES
from volcano_py.errors import UserError
from volcano_py.runtime.tenant_config import check_divides_tenants
from volcano_py.scheduling.config import DEFAULT_AGENT_CONFIG, DEFAULT_CONFIG, Config, parse_config

log = logging.getLogger(__name__)


class ConfigFile:
    """Compared by content, since a mounted ConfigMap changes by swapping a link."""

    def __init__(self, path: Path | None, *, agent: bool = False, tenants: bool = False) -> None:
        """With `tenants`, a config that cannot honour NamespaceQueues counts as a bad file."""
        self._path = path
        self._agent = agent
        self._tenants = tenants
        self._last_seen: bytes | str = (text := self._read())
        self.config = self._parse(text)
        self._log_notes()
        for result in ("ok", "error"):
            metrics.CONFIG_RELOADS.labels(result)

    def reload(self) -> bool:
        """Say whether the config changed. A bad file is reported once and changes nothing."""
        seen: bytes | str = "unreadable"
        try:
            seen = self._read()
            if seen == self._last_seen:
                return False
            self.config = self._parse(seen)
        except UserError as error:
            if seen != self._last_seen:
                log.error("keeping the previous config: %s", error)
                metrics.CONFIG_RELOADS.labels("error").inc()
            return False
        finally:
            self._last_seen = seen
        log.info("reloaded %s", self._path)
        self._log_notes()
        metrics.CONFIG_RELOADS.labels("ok").inc()
        return True

    def _parse(self, text: bytes) -> Config:
        config = parse_config(text, str(self._path), agent=self._agent)
        if self._tenants:
            check_divides_tenants(config)
        return config

    def _log_notes(self) -> None:
        for note in self.config.notes:
            log.warning("%s", note)

    def _read(self) -> bytes:
        if self._path is None:
            return (DEFAULT_AGENT_CONFIG if self._agent else DEFAULT_CONFIG).encode()
        try:
            with self._path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UserError(f"{self._path}: cannot read it: {error.strerror}") from error
