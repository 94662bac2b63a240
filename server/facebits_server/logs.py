"""The server's log, as a JSON object a line."""

import json
import logging
import traceback
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "_ray_timestamp_ns"}


def log_to_standard_error(level: str) -> None:
    """Other libraries are heard from the level of warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("facebits.server").setLevel(level.upper())


class JsonLines(logging.Formatter):
    """What is logged as `extra` becomes fields."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        return json.dumps(fields | extra, default=str)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def fault_of(error: Exception) -> dict[str, str]:
    """Fields for a fault of ours. They leave out its text, which may quote a face or a key."""
    return {"error": type(error).__name__, "at": "".join(traceback.format_tb(error.__traceback__))}
