"""The formats of a payload, a file for each. One is imported only when it is chosen."""

from headrace.errors import Stop
from headrace_writer.decode.format import Format
from headrace_writer.settings import MappingSettings


def open_format(settings: MappingSettings) -> Format:
    match settings.format:
        case "json":
            from headrace_writer.decode.formats.json import Json

            return Json()
        case "cbor":
            from headrace_writer.decode.formats.cbor import Cbor

            return Cbor()
        case "msgpack":
            from headrace_writer.decode.formats.msgpack import MessagePack

            return MessagePack()
        case _:
            raise Stop(f"FORMAT={settings.format} cannot be read")
