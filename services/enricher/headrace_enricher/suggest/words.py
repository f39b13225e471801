"""What a field's name says: that it refers to something, to what, or that it is a measure."""

import re

from headrace.suggest.names import words
from headrace_enricher.suggest.fields import Field

_POINTER = re.compile(r"_?ids?|u?uids?|guids?|refs?|keys?|fk|no|nr|num|number|codes?|skus?")
_PERSON = re.compile(
    r"by|owner|author|buyer|seller|user|assignee|creator|member|sender|recipient|reporter|client"
    r"|customer|employee|person|people|account|contact|staff"
)
_PEER = re.compile(r"parent|child|children|manager|boss|supervisor|reports|reply|previous|next")
_MEASURE = re.compile(
    r"count|qty|quantity|amount|total|sum|price|cost|cent|size|length|weight|age|year|month|day"
    r"|hour|score|rating|star|rank|level|priority|position|index|version|stock|percent|limit|max|min"
)
_ENVELOPE = re.compile(
    r"profile|data|info|details|attributes|attrs|properties|fields|meta|metadata|body|name|payload"
    r"|content|doc|value|general|personal|header|envelope|sys|system"
)
_FOREIGN = re.compile(r"external|ext|legacy|old|remote")


def singular(word: str) -> str:
    if word.endswith("ies"):
        return f"{word[:-3]}y"
    return re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<=\w\w)(?<![su])s$", "", word)


def subject(field: Field) -> list[str]:
    """What a key is of: `customer` for `customerId`, `customer_ids` and `customer.id`."""
    for key in reversed(field.keys):
        if left := [each for each in words(key or "") if not _POINTER.fullmatch(each)]:
            return [*left[:-1], singular(left[-1])]
    return []


def names(field: Field, what: str) -> bool:
    """Whether the field is named after this type or template. `cust_id` is after `customer`."""
    theirs = [singular(each) for each in words(what)]
    return any(
        ours in (other, f"{other}id") or (min(len(ours), len(other)) > 2 and other.startswith(ours))
        for ours in map(singular, subject(field))
        for other in theirs
    )


def refers(field: Field) -> bool:
    """Whether it is named as references are, though it may not say to what."""
    about = subject(field)
    is_pointer = any(map(_POINTER.fullmatch, field.words[-1:])) and field.words[-1][:1] != "n"
    is_ours = bool(about) and not any(map(_FOREIGN.fullmatch, about))
    return is_ours and (is_pointer or is_peer(field) or is_person(about[-1]))


def is_own(field: Field) -> bool:
    """`profile.name` is the document's own name, and `customer.name` is another's."""
    return all(_ENVELOPE.fullmatch(str(key).lower().strip("$@_")) for key in field.keys[:-1])


def is_peer(field: Field) -> bool:
    return any(map(_PEER.fullmatch, subject(field)))


def is_person(what: str) -> bool:
    return any(_PERSON.fullmatch(singular(each)) for each in words(what))


def is_measure(field: Field) -> bool:
    own = [singular(each) for each in field.words]
    if len(own) > 1 and own[0] in ("num", "n", "number"):
        return True
    return not any(map(_POINTER.fullmatch, own[-1:])) and any(map(_MEASURE.fullmatch, own))
