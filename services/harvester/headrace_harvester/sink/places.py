"""Where PostgreSQL keeps the rows that a reload has yet to replace.

The table has no index on the source, so to find each batch's old rows would take a scan each. One
scan notes the ctids of many batches instead. Rows may move after it, so a deletion by those ctids
is trusted only if it finds as many rows as were noted.
"""

from bisect import bisect_left
from struct import Struct
from typing import NamedTuple

from headrace.sql.schema import TableName
from headrace.sql.session import Session

ROWS_PER_SCAN = 1_000_000
_PLACE = Struct(">qIH")  # a row's offset, and the page and the item of its ctid


class Stretch(NamedTuple):
    file: str
    start: int
    end: int


class _Scan(NamedTuple):
    start: int
    places: bytes  # of the file's first rows from `start` on, by offset

    def rows_before(self, offset: int) -> int:
        starts = range(0, len(self.places), _PLACE.size)
        return bisect_left(starts, offset, key=lambda at: _PLACE.unpack_from(self.places, at)[0])

    def ctids(self, stretch: Stretch) -> list[str] | None:
        """None unless it has seen all of the stretch."""
        first, last = self.rows_before(stretch.start), self.rows_before(stretch.end)
        if stretch.start < self.start or last == ROWS_PER_SCAN:
            return None
        places = _PLACE.iter_unpack(self.places[first * _PLACE.size : last * _PLACE.size])
        return [f"({page},{item})" for _, page, item in places]


class Places:
    """Of one host. Make a new one once another process has written, since `replay` adds rows."""

    def __init__(self) -> None:
        self._scans: dict[str, _Scan] = {}

    async def delete(self, session: Session, table: TableName, stretch: Stretch) -> bool:
        """Say whether that was all of its rows. It raises what a commit raises."""
        file, start, end = stretch
        rows = f"FROM {session.qualified(table).sql} WHERE source_file = $1"
        rows += " AND source_offset >= $2::bigint"
        if file not in self._scans or (ctids := self._scans[file].ctids(stretch)) is None:
            query = f"""
                SELECT string_agg(int8send(at) || tidsend(place), '' ORDER BY at) FROM (
                    SELECT source_offset::bigint AS at, ctid AS place {rows}
                    ORDER BY 1 LIMIT {ROWS_PER_SCAN}
                ) AS first
            """
            [(places,)] = await session.fetch(query, file, start)
            self._scans[file] = _Scan(start, places or b"")
            ctids = self._scans[file].ctids(stretch)
        if ctids is None:
            return False
        # Told how many there are, the planner would take each for a page of its own, and scan.
        noted = "ctid = ANY(array(SELECT unnest(string_to_array($4, ' ')::tid[])))"
        statement = f"DELETE {rows} AND source_offset < $3::bigint AND {noted}"
        if await session.execute(statement, file, start, end, " ".join(ctids)) == len(ctids):
            return True
        self.forget(file)
        return False

    def forget(self, file: str) -> None:
        self._scans.pop(file, None)
