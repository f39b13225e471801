"""The formats of a payload, a file for each. One is imported only when it is chosen."""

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
        case "influx":
            from headrace_writer.decode.formats.influx import Influx

            return Influx(settings.influx_precision)
        case "senml":
            from headrace_writer.decode.formats.senml import Senml

            return Senml()
        case "csv":
            from headrace_writer.decode.formats.csv import Csv

            return Csv(settings)
        case "sparkplug":
            from headrace_writer.decode.formats.sparkplug import Sparkplug

            return Sparkplug(settings)
