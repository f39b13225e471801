"""MessagePack."""

from typing import Any

import msgpack

from headrace.errors import SetAside
from headrace.rows.epochs import moment_of
from headrace.rows.jsontext import too_deep
from headrace_writer.decode.format import Format
from headrace_writer.decode.formats.binary import Plain, check_end
from headrace_writer.messages import Message


class MessagePack(Format):
    def __init__(self) -> None:
        self._plain = Plain(_plainer)

    def read(self, message: Message) -> Any:
        payload = message.payload
        try:
            # The library makes each list as long as it claims to be. This first pass makes none.
            trial = msgpack.Unpacker(max_buffer_size=len(payload))
            trial.feed(payload)
            trial.skip()
            check_end(payload, trial.tell(), "not_msgpack", "MessagePack")
            value = msgpack.unpackb(
                payload,
                strict_map_key=False,
                object_pairs_hook=self._plain.object_of,
                ext_hook=lambda code, data: {"ext": code, "data": data},
            )
        except msgpack.StackError:
            raise too_deep() from None
        except (ValueError, msgpack.OutOfData) as error:
            raise SetAside("not_msgpack", f"not MessagePack: {_why(error)}") from None
        return self._plain.of(value)


def _why(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "a text in it is not UTF-8"
    if isinstance(error, msgpack.FormatError):
        return "it has a byte that starts no value"
    is_short = isinstance(error, msgpack.OutOfData) or "exceeds max" in str(error)
    return "it is cut short" if is_short else str(error)


def _plainer(time: msgpack.Timestamp) -> Any:
    seconds, nanoseconds = divmod(time.to_unix_nano(), 10**9)
    if not 0 <= seconds < 10**11:
        return {"ext": -1, "data": time.to_bytes()}
    text = moment_of(seconds * 10**6).isoformat()
    fraction = f".{nanoseconds:09}".rstrip("0").rstrip(".")
    return text.replace("+", f"{fraction}+")
