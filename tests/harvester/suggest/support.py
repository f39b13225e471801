ACCESS = '203.0.113.7 - - [04/Jan/2026:10:00:01 +0000] "GET /cart HTTP/1.1" 200 512 "-" "curl/8"\n'
SYSLOG = "Jan  1 10:00:00 web1 sshd[95]: Accepted publickey for ann\n"
JSON = '{"time": "2026-01-04T10:00:00Z", "level": "info", "ms": 12}\n'
PLAIN = "the kettle is on\n"
WTMP = (b"\x07\0\0\0\x39\x05\0\0pts/0".ljust(44, b"\0") + b"ann".ljust(340, b"\0")) * 3


def put(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def docker(text):
    line = text.replace('"', '\\"').replace("\n", "\\n")
    return f'{{"log":"{line}","stream":"stdout","time":"2026-01-04T10:00:00.1Z"}}\n'


def cri(text):
    return f"2026-01-04T10:00:00.1Z stdout F {text}"
