"""What a server can do when its client has no work of its own. Run as `ceilings.py NAME ...`.

Each imports what it needs, since the clock includes start-up.
"""

import os
import pickle
import socket
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

JSON = "application/json"
SENDERS = 3
WINDOW = 2_000
JOURNAL_BYTES = 4 * 2**20


def ready_batches(path):
    with Path(path).open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def save_batches(path, batches):
    with path.open("wb") as file:
        for batch in batches:
            pickle.dump(batch, file)
    return path


def database(url, table, path):
    """A batch is its columns with binary COPY data, or a statement with its parameters."""
    import asyncio

    import asyncpg

    async def send(batches):
        connection = await asyncpg.connect(url)
        for how, data in batches:
            if isinstance(data, bytes):
                source = memoryview(data)
                await connection.copy_to_table(table, source=source, columns=how, format="binary")
            else:
                await connection.execute(how.format(table=table), *data)

    async def send_all(batches):
        await asyncio.gather(*(send(batches) for _ in range(SENDERS)))

    asyncio.run(send_all(ready_batches(path)))


def bulks(index_url, path):
    from threading import Lock

    from headrace_sandbox.json_http import request

    def send(_):
        while True:
            with turn:
                if not (body := next(bodies, None)):
                    return
            request("POST", f"{index_url}/_bulk?filter_path=errors", body)

    bodies, turn = ready_batches(path), Lock()
    with ThreadPoolExecutor(SENDERS) as threads:
        list(threads.map(send, range(SENDERS)))


def couch(database_url, login):
    """Read every document, in four key ranges at once, and print their number."""
    from urllib.request import Request, urlopen

    def read(start, end):
        query = f"include_docs=true&inclusive_end=false&startkey=%22{start}%22&endkey=%22{end}%22"
        request = Request(f"{database_url}/_all_docs?{query}", headers={"Authorization": login})
        with urlopen(request) as reply:
            return sum(b'"doc":{' in line for line in reply)

    bounds = ["0", "25", "50", "75", "a"]
    with ThreadPoolExecutor(4) as threads:
        print(sum(threads.map(read, bounds, bounds[1:])))


def lookups(database_url, login, path):
    """Send ready `_bulk_get` requests, four at once, and print the number of documents."""
    from urllib.request import Request, urlopen

    def look_up(body):
        headers = {"Authorization": login, "Content-Type": JSON, "Accept": JSON}
        with urlopen(Request(f"{database_url}/_bulk_get", body, headers)) as reply:
            return reply.read().count(b'"ok":')

    with ThreadPoolExecutor(4) as threads:
        print(sum(threads.map(look_up, ready_batches(path))))


def _journal():
    """The cheapest durable write: over blocks that exist, so that no metadata needs a sync."""
    file, at = os.open("journal", os.O_WRONLY | os.O_CREAT), 0
    for _ in range(JOURNAL_BYTES // 4096):  # larger writes would be cached, and synced, as one
        os.write(file, bytes(4096))
    os.fsync(file)

    def keep(data):
        nonlocal at
        at = (at + os.pwrite(file, data, at)) % JOURNAL_BYTES
        os.fdatasync(file)

    return keep


def broker(port, client, count, version="5", durable=""):
    """Take a session's messages, acknowledge them, and print their checksum."""
    keep = _journal() if durable else None
    connection = socket.create_connection(("127.0.0.1", int(port)), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if version == "5":  # with a Receive Maximum, and an empty list of properties in each message
        terms, to_payload = b"\5\0\0\0\x03\x21" + WINDOW.to_bytes(2), 3
    else:
        terms, to_payload = b"\4\0\0\0", 2
    hello = b"\0\4MQTT" + terms + len(client).to_bytes(2) + client.encode()
    connection.sendall(bytes([0x10, len(hello)]) + hello)
    data, left, total = b"", int(count), 0
    while left:
        data += connection.recv(1 << 20) or sys.exit("The broker closed the connection")
        at, acks = 0, []
        while at + 3 <= len(data):
            length, body = data[at + 1], at + 2
            if length > 0x7F:  # these packets are under 16 KB, so two bytes hold any length
                length, body = length & 0x7F | data[body] << 7, body + 1
            if (end := body + length) > len(data):
                break
            if data[at] >> 4 == 3:
                packet_id = body + 2 + data[body + 1]
                acks.append(b"\x40\2" + data[packet_id : packet_id + 2])
                total += zlib.crc32(data[packet_id + to_payload : end])
            at = end
        if keep and acks:
            keep(data[:at])
        connection.sendall(b"".join(acks))
        if keep:  # or each window would come in two parts, and cost two syncs
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        data, left = data[at:], left - len(acks)
    print(total)


if __name__ == "__main__":
    programs = {program.__name__: program for program in (database, bulks, couch, lookups, broker)}
    programs[sys.argv[1]](*sys.argv[2:])
