"""Log lines, as text or JSON."""

import json
import logging
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if hasattr(record, "attempt"):
            line["attempt"] = record.attempt
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class _TextFormatter(logging.Formatter):
    """An attempt's record is for programs, so it is JSON in either format."""

    def format(self, record: logging.LogRecord) -> str:
        is_data = hasattr(record, "attempt")
        return _JsonFormatter().format(record) if is_data else super().format(record)


def _worth_telling(record: logging.LogRecord) -> bool:
    """uvloop calls it fatal when TLS writes to a connection that was just given up."""
    error = record.exc_info and record.exc_info[1]
    return not (
        record.getMessage().startswith("Fatal error on SSL protocol")
        and str(error).endswith("the handler is closed")
    )


def configure_logs(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    text = _TextFormatter("%(asctime)s %(levelname)-7s %(message)s")
    handler.setFormatter(_JsonFormatter() if log_format == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("volcano_py").setLevel(level.upper())
    if level != "debug":
        # kopf logs each retry and each refused admission as an error; we report both ourselves.
        for name in ("kopf._cogs.clients", "kopf.objects"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        logging.getLogger("asyncio").addFilter(_worth_telling)
