"""Logs as container runtimes write them, and the records that they must give."""

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

START = datetime(2024, 3, 1, tzinfo=UTC)
RECORD_START = "S "


def entry(wrapper, text, stream="stdout", *, is_part=False, moment=START):
    time = f"{moment:%Y-%m-%dT%H:%M:%S.%f}123Z"
    if wrapper == "cri":
        data = text if isinstance(text, bytes) else text.encode()
        return f"{time} {stream} {'P' if is_part else 'F'} ".encode() + data + b"\n"
    fields = {"log": text + "\n" * (not is_part), "stream": stream, "time": time}
    line = json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
    return line.replace("<", "\\u003c").encode() + b"\n"


class Written(NamedTuple):
    entries: list
    records: list  # the first entry of each, its stream, its time and its text


def written(wrapper, chance, records, *, has_traces, longest=40, name=""):
    """The two streams interleave entry by entry, so also within a line and within a record."""
    waiting = {"stdout": [], "stderr": []}
    for number in range(records):
        stream = chance.choices(list(waiting), [3, 1])[0]
        lines = [f"S {name}{number} " + "größe <stderr> " * chance.randrange(longest // 10) + "."]
        if has_traces and chance.random() < 0.5:
            lines += [*chance.choices(["\tat a", "", "Sx é"], k=chance.randrange(4)), "\tend"]
        parts = [part for line in lines for part in _parts(wrapper, chance, line)]
        waiting[stream] += [(*parts[0], "\n".join(lines)), *((*e, None) for e in parts[1:])]
    result = Written([], [])
    while streams := [name for name, parts in waiting.items() if parts]:
        at = len(result.entries)
        stream, moment = chance.choice(streams), START + timedelta(milliseconds=at)
        text, is_part, record = waiting[stream].pop(0)
        result.entries.append(entry(wrapper, text, stream, is_part=is_part, moment=moment))
        if record:
            result.records.append((at, stream, moment, record))
    return result


def _parts(wrapper, chance, line):
    """containerd and CRI-O cut between any two bytes."""
    whole = line.encode() if wrapper == "cri" else line
    cuts = sorted(chance.choices(range(len(whole) + 1), k=chance.choice([0, 0, 1, 3])))
    edges = zip([0, *cuts], [*cuts, None], strict=True)
    return [(whole[start:end], end is not None) for start, end in edges]
