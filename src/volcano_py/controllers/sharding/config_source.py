"""The sharding config in force, which follows a ConfigMap."""

import logging

from volcano_py.api.base import Json
from volcano_py.api.unwatched import CONFIG_MAP
from volcano_py.controllers.sharding.settings import (
    CONFIG_KEY,
    DEFAULT_CONFIG,
    ShardingConfig,
    notes_on,
    parse_config,
)
from volcano_py.errors import UserError
from volcano_py.kube.client import ApiError
from volcano_py.kube.context import Context
from volcano_py.kube.involved import InvolvedObject

_MAX_MESSAGE = 1000
_NO_CONFIG = "no shard is made or changed until the config is mended"

log = logging.getLogger(__name__)


class ConfigSource:
    """A config that is wrong, gone or unreadable leaves the last good one in force."""

    def __init__(self, context: Context, config_map: str) -> None:
        self.config: ShardingConfig | None = None
        """None if the first one was wrong: the default might undo what the right one arranged."""
        self._context = context
        self._config_map = config_map
        self._asked = False
        self._data: Json | None = None
        self._failure = ""

    async def reload(self) -> bool:
        """Whether there is a new config. Raises until the API server has answered once."""
        try:
            found = await self._context.client.find(CONFIG_MAP.path_of(self._config_map))
        except ApiError as error:
            if not self._asked:
                raise
            if str(error) != self._failure:
                self._failure = str(error)
                log.warning("keeping the sharding config, since it cannot be read: %s", error)
            return False
        if not (found or self._asked):
            log.info("using the default sharding config: no ConfigMap %s", self._config_map)
            self.config = parse_config(DEFAULT_CONFIG)
        self._asked, self._failure = True, ""
        if not found or (data := found.get("data", {})) == self._data:
            return False
        self._data = data
        try:
            if CONFIG_KEY not in data:
                raise UserError(f"has no key {CONFIG_KEY}")
            self.config = parse_config(data[CONFIG_KEY] or DEFAULT_CONFIG)
        except UserError as error:
            outcome = "keeping the previous config" if self.config else _NO_CONFIG
            message = f"{outcome}: {self._config_map}: {error}"[:_MAX_MESSAGE]
            log.error("%s", message)
            subject = InvolvedObject(CONFIG_MAP, self._config_map, found["metadata"]["uid"])
            self._context.events.warning(subject, "InvalidConfig", message)
            return False
        log.info("loaded %s of the ConfigMap %s", CONFIG_KEY, self._config_map)
        for note in notes_on(data[CONFIG_KEY]):
            log.warning("%s", note)
        return True
