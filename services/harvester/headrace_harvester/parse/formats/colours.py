"""The codes that colour a terminal's text. Programs write them to files too, where none shows."""

import re

ESCAPE = "\x1b"
# Also those that erase or move, the reset that `tput sgr0` writes, and a window's title.
CODE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[()][0-B]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))")


def without_colours(text: str) -> str:
    return CODE.sub("", text)
