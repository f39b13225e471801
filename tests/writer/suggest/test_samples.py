"""The manual's samples and the public data, as files."""

import io
import re
import tomllib
from pathlib import Path

import pytest

from headrace.errors import Stop
from headrace.settings import Environment
from headrace.suggest import routes_file
from headrace_writer.suggest.command import from_files
from tests.writer.test_recipes import RECIPES

ROOT = Path(__file__).parents[3]
DATA = ROOT.parent / "shared/data/companies"


def suggest(*files):
    """Each file is its content and its topic. Gives the routes, and their rows and rejects."""
    opened = [(io.BytesIO(content), topic) for content, topic in files]
    text = routes_file(from_files(Environment({}), opened))
    counts = re.findall(r"gives ([\d,]+) rows, ([\d,]+) rejected", text.replace("\n# ", " "))
    rows, rejects = (sum(int(each[n].replace(",", "")) for each in counts) for n in (0, 1))
    assert "Left out" not in text
    return list(tomllib.loads(text).values()), rows, rejects


EXAMPLE = re.compile(
    r"```sh\n((?:(?!```).)*?headrace-writer parse[^\n]*<<'END'\n)(.*?)END\n```"
    r"\s*(?:```text(.*?)```)?",
    re.DOTALL,
)


def examples():
    """Each input of `parse`, without the lines that are there to show a fault in their format."""
    for page in sorted((ROOT / "docs").glob("*.md")):
        for number, (command, content, output) in enumerate(EXAMPLE.findall(page.read_text())):
            format_ = next(iter(re.findall(r"WRITER_FORMAT=(\w+)", command)), "json")
            reason = "not_json" if format_ == "json" else ""
            places = re.findall(rf"<stdin>:(\d+)(?: \[(\d+)\])?: rejected \({reason}", output)
            bad = {int(line) + int(part or 0) for line, part in places}
            lines = enumerate(content.encode().splitlines(keepends=True), 1)
            good = b"".join(line for at, line in lines if at not in bad)
            yield pytest.param(good, format_, id=f"{page.stem}-{number}")
    yield pytest.param(b"\202\247celsius\025\007\303", "msgpack", id="msgpack")
    yield pytest.param(b'{"air": {"celsius": 21.5}, "door": "open"}', "json", id="readings")


@pytest.mark.parametrize(("content", "format_"), list(examples()))
def test_an_example_of_the_manual_loads(content, format_):
    [route], rows, rejects = suggest((content, None))
    assert (route["mqtt_topics"], route.get("format", "json")) == (["#"], format_)
    assert (rows > 0, rejects) == (True, 0)


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_recipes_messages_load(recipe):
    [wanted] = tomllib.loads(recipe.route).values()
    routes, rows, rejects = suggest(*((payload, topic) for topic, payload in recipe.messages))
    assert {(each.get("format"), each.get("each")) for each in routes} == {
        (wanted.get("format"), wanted.get("each"))
    }
    assert (rows >= len(recipe.messages), rejects) == (True, 0)


def test_the_lines_of_mosquitto_sub_bring_their_topics():
    recipes = [each for each in RECIPES.values() if each.name != "plant"]
    messages = [message for each in recipes for message in each.messages]
    messages += [("zigbee2mqtt/Living room", b'{\n  "on": true\n}'), ("stat/plug/POWER", b"(null)")]
    capture = b"".join(b"%b %b\n" % (topic.encode(), payload) for topic, payload in messages)
    messages[-1] = ("stat/plug/POWER", b"")
    _, rows, rejects = suggest((capture, None))
    assert rejects == 0
    assert rows == suggest(*((payload, topic) for topic, payload in messages))[1]


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data in ../shared/data")
@pytest.mark.parametrize("name", ["branches", "headquarters"])
def test_the_public_data_loads(name):
    [route], rows, rejects = suggest(((DATA / f"{name}.json").read_bytes(), name))
    assert (rows, rejects) == (1000, 0)
    assert route["columns"]["incorporation_date"] == "date"
    assert route["columns"]["registered_agent_address_zip_code"]["type"] == "text"


def test_files_with_no_payload_are_an_error():
    with pytest.raises(Stop, match=r"^the files hold no payload$"):
        suggest((b"\n", None))
