from headrace_writer.messages import Publish
from headrace_writer.sparkplug.nodes import Nodes
from headrace_writer.spool.entries import pack
from headrace_writer.spool.file import SpoolFile, emptied_mark
from tests.writer.sparkplug import wire
from tests.writer.sparkplug.wire import Edge, metric


def test_births_outlast_a_spool_that_is_deleted_to_make_room(host, tmp_path):
    path, edge = tmp_path / "a.spool", Edge()
    file = SpoolFile(path, 2**20)
    nodes = Nodes(host.open, file.open_nodes())
    topic, data = edge.birth(metric("t", 1, wire.DOUBLE, double=0))
    nodes.follow([Publish(topic, data, len(data), False, 0)], 0)
    file.append([], (0, b""), nodes.changes())

    file.start_afresh()
    assert not emptied_mark(path).exists()  # there was nothing to gain
    file.append([pack(1, 0, [Publish("t", bytes(2**21), 2**21, False, 0)])], (1, b""), None)
    file.start_afresh()
    file.close()

    assert path.stat().st_size < 2**20
    host.nodes = Nodes(host.open, (file := SpoolFile(path, 2**20)).open_nodes())
    file.close()
    assert host.hear(edge.data(metric(alias=1, double=2))).values == [("t", 2)]
