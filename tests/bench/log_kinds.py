"""Logs in each format: the harvester's settings, and each record with the row that it must give."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache, partial

import orjson

from headrace_sandbox.traffic import logs


@dataclass(frozen=True, eq=False)
class Kind:
    settings: dict
    records: Callable  # given a count and the first number, yields (bytes, row or None)
    header: bytes = b""


def _application(count, first):
    pattern = re.compile(logs.PATTERN)
    for line in logs.records(count, first=first):
        row = pattern.match(line.decode()).groupdict()
        row["timestamp"] = datetime.fromisoformat(row["timestamp"])
        yield line, row | {"duration_ms": float(row["duration_ms"])}


_ACCESS = re.compile(
    r'(?P<remote_addr>\S+) - - \[(?P<timestamp>.+?)\] "(?P<method>\S+) (?P<path>\S+)'
    r' (?P<protocol>\S+)" (?P<status>\d+) (?P<bytes>\d+) "(?P<referer>\S+)" "(?P<user_agent>.+)"'
)


@lru_cache(1)
def _access_time(text):
    return datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z")


def _access(count, first):
    for line in logs.access_lines(count, first=first):
        row = _ACCESS.match(line.decode()).groupdict()
        row["timestamp"] = _access_time(row["timestamp"])
        yield line, row | {"ident": None, "remote_user": None}


def _events(write, count, first):
    for number in range(first, first + count):
        event = {
            "timestamp": logs.START + timedelta(milliseconds=10 * number),
            "level": "WARN" if number % 7 == 0 else "INFO",
            "seq": number,
            "message": f"order {number * 7_919 % 10**6} priced, and passed to the warehouse",
        }
        text, row = write(event, event["timestamp"].isoformat(timespec="milliseconds"))
        yield f"{text}\n".encode(), row


def _line(event, time):
    text = f"{time} {event['level']} seq={event['seq']} {event['message']}"
    return text, {"message": text}


def _json(event, time):
    return orjson.dumps(event | {"thread": "worker-1"}).decode(), event


def _half_json(event, time):
    text, row = _json(event, time)
    return (text, row) if event["seq"] % 2 else (text[:-9], None)


def _logfmt(event, time):
    pairs = 'level={level} seq={seq} message="{message}" thread=worker-1'.format_map(event)
    return f"timestamp={time} {pairs}", event


def _csv(event, time):
    return time + ',{level},{seq},"{message}",worker-1'.format_map(event), event


def _order(event, time):
    row = {"order_number": event["seq"], "placed_at": event["timestamp"]}
    return f"{event['seq']},{time},{event['seq'] % 97},2,9.50,EUR,DE,card,", row


def _syslog(event, time):
    row = {"timestamp": event["timestamp"], "pid": event["seq"], "message": event["message"]}
    return f"{time} web1 orders[{event['seq']}]: {event['message']}", row


def _w3c(event, time):
    row = {"timestamp": event["timestamp"].replace(microsecond=0), "sc_bytes": event["seq"]}
    request = f"GET /api/orders 203.0.113.7 curl/8.5.0 200 {event['seq']} 15"
    return f"{time[:10]} {time[11:19]} {request}", row


def _stack_trace(event, time):
    frames = (f"\n\tat com.example.Orders.step{depth}(Orders.java:{depth}0)" for depth in range(5))
    text = _line(event, time)[0] + "".join(frames)
    return text, {"message": text}


def _kind(write, header=b"", **settings):
    return Kind(settings, partial(_events, write), header)


_TYPES = {"timestamp": "timestamp", "level": "text", "seq": "int", "message": "text"}
_W3C_FIELDS = b"date time cs-method cs-uri-stem c-ip cs(User-Agent) sc-status sc-bytes time-taken"
_ORDER_FIELDS = (
    b"order_number,placed_at,article_number,quantity_ordered,unit_price_net,currency_code,"
    b"shipping_country,payment_method,remark_of_the_customer\n"
)
_ORDER_TYPES = {"order_number": "int", "placed_at": "timestamp", "unit_price_net": "float"}

REGEX = Kind({"format": "regex", "pattern": logs.PATTERN, "columns": logs.COLUMNS}, _application)
COMBINED = Kind({"format": "combined"}, _access)
LINES = _kind(_line)
JSON = _kind(_json, format="json", columns=_TYPES)
HALF_REJECTS = _kind(_half_json, format="json", columns=_TYPES)
LOGFMT = _kind(_logfmt, format="logfmt", columns=_TYPES)
CSV = _kind(_csv, b"timestamp,level,seq,message,thread\n", format="csv", columns=_TYPES)
ORDERS = _kind(_order, _ORDER_FIELDS, format="csv", columns=_ORDER_TYPES)
SYSLOG = _kind(_syslog, format="syslog")
W3C = _kind(_w3c, b"#Fields: %s\n" % _W3C_FIELDS, format="w3c")
SEVERAL_LINES = _kind(_stack_trace, record_start=r"^\d{4}-")
