import ipaddress
import json
import random
import re
from urllib.parse import quote

import pytest

from headrace_harvester.records.masking.mask import Mask

BOTH = Mask(("email", "ip"))
STAND_INS = {"4": "0.0.0.0", "6": "::0", "p": "::0:0", "e": "masked@email.invalid"}

# What is to go stands in «», after the kind of its stand-in.
MARKED = r"""
«4203.0.113.7» - - "GET http://«410.1.2.3»:8080/ip/«41.2.3.4»?a=«4192.168.001.010»"
from «410.0.0.1». Range «410.0.0.1»-«410.0.0.9», net «410.0.0.0»/8, srv«410.0.0.2»
kafka/«410.0.0.1»:9092 HIER_DIRECT/«41.2.3.4» localhost/«4127.0.0.1» Web/«410.0.0.1»:80
IP «410.0.0.1».54321 > «410.0.0.2».443: server «41.2.3.4» «48.8.8.8».example.net
«62001:db8::1» [«62001:DB8:0:0:8:800:200C:417A»]:443 «6fe80::1»%eth0 «6::1» «62001:db8::»/32
«6::ffff:203.0.113.7»:80 «60:0:0:0:0:ffff:1.2.3.4» «p::ffff:cb00:7107» «664:ff9b::1.2.3.4»
«62001:db8::1»:54321 «61:2:3:4:5:6:7:8»:80 «p2001:db8::7:443» «p::1:80» [«62001:db8::7:443»]
[client «62001:db8::1»:54321] IPv6:«62a02:810d::7» addr_«6fd00::a» from «62001:db8::2»: error
to=<«ebob@example.com»>, '«eo'brien+tag@mail.example.co.uk»'. «ejörg@müller.de». «e"j d"@x.org»
?u=«ebob%40example.com»&v=«ej%C3%B6rg%2540example%2Ecom»&w=a%20«ebob@example.com»
?ip=«4203%2E0%2E113%2E7»%2C%20«410.0.0.1»&six=«62001%3Adb8%3A%3A1» 5%«431.2.3.4»
"a\n«ebob\u0040example.com»\t«4\u0031.2.3.4»\\«ej\xC3\xB6rg\x40x.de»\" \\«410.1.2.3»\share"
{"in":"{\"to\":\"«ebob\\u0040example.com»\"}"}#012«410.0.0.1»
"«ej\303\266rg\U00000040x.de» «eb\u{40}x\056de»\f«4\0611.2.3.4» \\«4203.0.113.5»"
Chrome/120.0.0.0 Edg/99.0.1.2 OPR/105.0.0.0 openresty/1.21.4.1 (rv:1.9.2.3) v1.2.3.4 1.2.3.4.5
my-app/1.2.3.4 "okhttp/4.9.3.12" Edg/120.0.0.0 MacBook-Pro/«4192.168.1.23» release «4203.0.113.7»
kafka/«410.0.0.1» web1/«45.9.1.2» db/«45.9.100.2» my-host/«41.2.3.4» Client/«41.2.3.4» ip/«41.2.3.4»
~[derby-10.14.2.0.jar:10.14.2.0] 1.2.3.4-rc1 kernel 5.15.0.91 «410.0.0.1».log
version 1.2.3.4 "app_version":"2.0.0.1" Version=4.0.0.0 1.3.6.1.4.1.9 1.2.3.400 1.2.3 256.1.1.1
10/Oct/2000:13:55:36 12:30:45.123 2024-03-01T10:00:00+01:00 01.03.2024 10.00.00
00:1a:2b:3c:4d:5e 20:00:00:25:b5:00:00:0f 001a.2b3c.4d5e 52:54:00:12:34:56:52:54:00:12:34:57:08:00
std::vector Foo::add a::b dead::beef ::add DB::face::add x[1::2] x[::2] a :: b ec2::add :::22
root@web1 react@18.2.0 logo@2x.png getty@tty1.service "at":"@bob.bsky.social" \n@app.route
""".strip().split("\n")


def test_addresses_go_and_what_only_looks_like_one_stays():
    lines = [re.sub("«.(.*?)»", r"\1", line) for line in MARKED]
    wanted = [re.sub("«(.).*?»", lambda found: STAND_INS[found[1]], line) for line in MARKED]
    assert BOTH.records(lines) == (wanted, {})
    assert list(map(BOTH.text, wanted)) == wanted


def test_no_spelling_of_a_random_address_is_left():
    draw = random.Random(1)
    for _ in range(2000):
        groups = [draw.randrange(0x2000, 0x3000)]
        groups += [draw.choice((0, draw.randrange(2**16))) for _ in range(7)]
        six = ipaddress.ip_address(":".join(f"{each:x}" for each in groups))
        four = ipaddress.ip_address(draw.getrandbits(32))
        text = f"a={four} b=[{six}]:1 c={six.exploded},"
        assert BOTH.text(text) == "a=0.0.0.0 b=[::0]:1 c=::0,", text
        assert BOTH.text(quote(text)) == "a%3D0.0.0.0%20b%3D%5B::0%5D%3A1%20c%3D::0%2C", text


def test_each_kind_masks_only_its_own():
    assert Mask(["ip"]).text("1.2.3.4 a@b.de") == "0.0.0.0 a@b.de"
    assert Mask(["email"]).text("1.2.3.4 a@b.de") == "1.2.3.4 masked@email.invalid"


def test_colours_hide_no_address():
    assert (
        BOTH.text("\x1b[1mbob\x1b[0m@x.de \x1b[31m::1") == "\x1b[1mmasked@email.invalid \x1b[31m::0"
    )


@pytest.mark.parametrize(
    ("pattern", "document", "wanted"),
    [
        (
            r"token=\S+",
            {"a": "token=x", "b": "token=y z", "n": 1},
            {"a": "***", "b": "*** z", "n": 1},
        ),
        (r"\d{16}", {"card": 4111111111111111, "n": 1}, {"card": "***", "n": 1}),
        (r'"pin":"[^"]*"', {"pin": "12", "n": 1}, {"***": "***", "n": 1}),
        (r'(?<="pin":")[^"]*', {"pin": "12", "n": 1}, {"pin": "***", "n": 1}),
        (r"id\d", {"id1": 1, "id2": {"id3": 2}}, {"***": 1, "***_2": {"***": 2}}),
        ("Jörg", {"name": "a Jörg b"}, {"name": "a *** b"}),
        (r"\d{4}", {"name": "\u1234"}, {"name": "***"}),
    ],
)
def test_a_pattern_leaves_json_whole(pattern, document, wanted):
    text = json.dumps(document, separators=(",", ":"))
    assert json.loads(Mask((), [re.compile(pattern)], "json").text(text)) == wanted


def test_a_pattern_sees_the_record_before_any_address_is_masked():
    mask = Mask(["ip"], [re.compile(r"10\.0\.0\.1 \w+"), re.compile(r"key=\S+")])
    assert mask.text('10.0.0.1 bob "/?key%3Dab" "x" 1.2.3.4') == '*** "/?***" "x" 0.0.0.0'


@pytest.mark.parametrize("unit", ["a@", "@a.", "1.", "1:", "::", "%25", "\\", "a.", '"a"@'])
def test_a_long_run_of_near_addresses_does_not_run_out_of_time(unit):
    assert Mask(("email", "ip"), [re.compile("^.")]).records([unit * 10_000])[1] == {}


def test_a_client_is_masked_as_it_would_be_further_on_in_the_line():
    clients = ["2001:db8::7", "2a02:1:2:3:4:5:6:7", "2001::1", "2001:db8::7:443", "2001:db8::"]
    clients += ["2024:10:15", "2001:db8::7g", "::0", "::1", "::0:1.2.3.4", "2001:db8::1.2.3.4"]
    lines = [f"{client} - ::1" for client in clients]
    further_on = BOTH.records([f" {line}" for line in lines])[0]
    assert BOTH.records(lines)[0] == [line[1:] for line in further_on]
