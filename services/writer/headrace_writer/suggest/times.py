"""What a payload's own time may be trusted with. No I/O.

With a key timestamp, two equal messages on a topic are one row. That is right for a redelivery,
and loses an event if the time does not tell the two apart. So the key needs evidence.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from statistics import median_low
from typing import NamedTuple

from headrace.suggest import ColumnGuess
from headrace.suggest.names import words
from headrace_writer.messages import Message
from headrace_writer.suggest.sample import Topic

PROMPT = 10.0  # seconds between a time and its arrival, within which the sender's clock runs
HALF_AN_HOUR, WIDEST_OFFSET = 1800, 14 * 3600
_ANOTHER_MOMENT = re.compile(
    r"last|seen|since|boot|start|end|creat|updat|chang|modif|connect|expir|until|next|birth|install"
    r"|calibrat|due|valid|before|prev"
)


class Trust(NamedTuple):
    is_the_time: bool  # of the message
    is_key: bool
    why: str
    doubt: str = ""


def trust_in(time: ColumnGuess, messages: Sequence[Message], topics: Sequence[Topic]) -> Trust:
    """`messages` has the message of each of the column's values."""
    assert time.time
    moments = time.time.moments
    if time.kind != "timestamp" or any(map(_ANOTHER_MOMENT.match, words(time.source))):
        return Trust(False, False, "It may not be the time of the message.")
    if len(moments) < len(messages):
        return Trust(False, False, "Some messages lack it.")
    series = _by_topic(messages, moments)
    if any(len(each) > 2 and len(set(each)) == 1 for each in series):
        return Trust(False, False, "It stands still from one message to the next.")
    leads = [
        moment.timestamp() - message.received / 1e6
        for message, moment in zip(messages, moments, strict=True)
    ]
    if hours := _offset(leads):
        doubt = (
            f"it is {abs(hours):g} h {'ahead of' if hours > 0 else 'behind'} the arrival, so its "
            "clock may keep local time. If it names no zone, set TIMEZONE and run suggest again"
        )
        return Trust(False, False, "It is not the time of the message as it stands.", doubt)
    if any(each.has_twins for each in topics) or any(len(set(e)) < len(e) for e in series):
        return _no_key("two messages on a topic had the same time")
    fractions = [[moment.microsecond for times in each for moment in times] for each in series]
    if not any(each.microsecond for each in moments) or any(
        f[1:] and not any(f) for f in fractions
    ):
        return _no_key("it has whole seconds, and two equal messages in one would be one row")
    is_prompt = max(map(abs, leads)) <= PROMPT
    if max(map(len, series), default=0) < 2 and (len(series) < 2 or not is_prompt):
        return _no_key("the sample does not show that it moves with each message")
    return Trust(True, True, "It is new in each message, so as a key it makes a repeat add no row.")


def _offset(leads: Sequence[float]) -> float:
    """In hours, if most times differ from their arrival by just what a zone would add. Else 0."""
    offset = round(median_low(leads) / HALF_AN_HOUR) * HALF_AN_HOUR
    fitting = sum(abs(each - offset) <= PROMPT for each in leads)
    return offset / 3600 if 2 * fitting > len(leads) and abs(offset) <= WIDEST_OFFSET else 0


def _no_key(why: str) -> Trust:
    return Trust(True, False, f"It is no key: {why}.")


def _by_topic(
    messages: Sequence[Message], moments: Sequence[datetime]
) -> list[list[frozenset[datetime]]]:
    """The times in each message. A retained one may be a replay of the next, and is left out."""
    series = defaultdict(list)
    for message, pairs in groupby(zip(messages, moments, strict=True), lambda pair: pair[0]):
        if not message.retained:
            series[message.topic].append(frozenset(moment for _, moment in pairs))
    return list(series.values())
