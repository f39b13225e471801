from datetime import UTC, datetime

import pytest

BERLIN = {"timezone": "Europe/Berlin", "modified": datetime(2026, 10, 1, tzinfo=UTC)}
LINK = "%LINK-3-UPDOWN"
LINES = {
    "Jul  1 10:00:04 2025 ap7 app: up": ("2025-07-01T08:00:04", "ap7", "app"),
    "Jul 01 2025 10:00:04 ap7 app[1]: up": ("2025-07-01T08:00:04", "ap7", "app"),
    "2025 Jul  1 10:00:04 NAS app: up": ("2025-07-01T08:00:04", "NAS", "app"),
    "Jul  1 10:00:04 NAS app: up": ("2026-07-01T08:00:04", "NAS", "app"),
    "Jul  1 10:00:04 2025-web app: up": ("2026-07-01T08:00:04", "2025-web", "app"),
    "Jul  1 10:00:04 2001:db8::1 app: up": ("2026-07-01T08:00:04", "2001:db8::1", "app"),
    "Jul  1 10:00:04 WEST app: up": ("2026-07-01T08:00:04", "WEST", "app"),
    "Jul  1 10:00:04 CEST 2025 ap7 app: up": ("2025-07-01T08:00:04", "ap7", "app"),
    "Jul  1 10:00:04 UTC ap7 app: up": ("2026-07-01T10:00:04", "ap7", "app"),
    "Jul  1 10:00:04 -0400 ap7 app: up": ("2026-07-01T14:00:04", "ap7", "app"),
    "Jul  1 2025 10:00:04+08:00 ap7 app: up": ("2025-07-01T02:00:04", "ap7", "app"),
    "Jul  1 9:00:04 PM ap7 app: up": ("2026-07-01T19:00:04", "ap7", "app"),
    "Tue Jul  1 10:00:04 2025 daemon.info app[7]: up": ("2025-07-01T08:00:04", None, "app"),
    "2025-07-01 10:00:04,5 ap7 app: up": ("2025-07-01T08:00:04.500000", "ap7", "app"),
    "2025-07-01T10:00:04 +0100 ap7 app: up": ("2025-07-01T09:00:04", "ap7", "app"),
    "<181> Sep 8 10:00:04 ap7 app: up": ("2026-09-08T08:00:04", "ap7", "app"),
    "<181> 2025-07-01T10:00:04Z ap7 app: up": ("2025-07-01T10:00:04", "ap7", "app"),
    f"<189>4711: Jul  1 10:00:00.123: {LINK}: up": ("2026-07-01T08:00:00.123000", None, LINK),
    f"<189>47: r1: 000046: *Jul  1 10:00:00 UTC: {LINK}: up": ("2026-07-01T10:00:00", "r1", LINK),
    f"<166>Jul 01 2025 10:00:04 asa : {LINK}: up": ("2025-07-01T08:00:04", "asa", LINK),
    f"<166>2025-07-01T10:00:04Z asa : {LINK}: up": ("2025-07-01T10:00:04", "asa", LINK),
    f"<189>: 2025 Jul  1 10:00:04 CEST: {LINK}: up": ("2025-07-01T08:00:04", None, LINK),
    "52 <34>1 2025-07-01T10:00:04Z ap7 app - - - up": ("2025-07-01T10:00:04", "ap7", "app"),
}


def test_the_dialects_of_devices_are_read(parse):
    result = parse("\n".join(LINES), format="syslog", **BERLIN)
    assert result.rejects == []
    found = [(r["timestamp"].removesuffix("+00:00"), r["host"], r["app"]) for r in result.rows]
    assert dict(zip(LINES, found, strict=True)) == LINES
    assert {row["message"] for row in result.rows} == {"up"}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Jul  1 10:00:04 PDT ap7 app: up", "bad_timestamp"),
        ("Jul  1 10:00:04 WIB 2025 ap7 app: up", "bad_timestamp"),
        ("Feb 30 2025 10:00:04 ap7 app: up", "bad_timestamp"),
        ("<999>Jul  1 10:00:04 ap7 app: up", "no_match"),
    ],
)
def test_a_line_that_would_be_misread_is_a_reject(parse, line, reason):
    [reject] = parse(line, format="syslog", **BERLIN).rejects
    assert reject.startswith(f"reject at byte 0 ({reason}): ")
