"""Logging to standard error: one line an event, as text or JSON, with no secret in it."""

import json
import logging
import sys
from typing import Any

from headrace.redaction import printable, redact
from headrace.runtime.imports import hidden
from headrace.runtime.series import current_route

# Where it can, structlog imports rich, for tracebacks that we don't use: a tenth of the start.
with hidden("rich"):
    import structlog
    from structlog.typing import EventDict

log: structlog.stdlib.BoundLogger = structlog.stdlib.get_logger("headrace")


class _Stderr:
    """Finds `sys.stderr` at each write, since a progress bar swaps it."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


def configure(level: str, style: str) -> None:
    on_terminal = sys.stderr.isatty()
    as_text = style == "text" or (style == "auto" and on_terminal)
    render: list[Any] = [structlog.processors.JSONRenderer(json.dumps)]
    if as_text:
        plain = structlog.dev.plain_traceback
        console = structlog.dev.ConsoleRenderer(colors=on_terminal, exception_formatter=plain)
        render = [_escape, console]
    handler = logging.StreamHandler(_Stderr())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso", utc=True),
                structlog.processors.format_exc_info,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _name_route,
                _redact,
                *render,
            ]
        )
    )
    # Libraries log requests with their headers at lower levels, and each failed try as a warning.
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)  # or a library's deprecation would break the JSON lines
    logging.getLogger("headrace").setLevel(level.upper())
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _name_route(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {"route": route, **event} if (route := current_route()) else event


def _redact(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {
        key: value if isinstance(value, int | float | None) else redact(str(value))
        for key, value in event.items()
    }


def _escape(_logger: object, _level: str, event: EventDict) -> EventDict:
    for key, value in event.items():
        if isinstance(value, str):
            lines = value.split("\n") if key == "exception" else [value]
            event[key] = "\n".join(map(printable, lines))
    return event
