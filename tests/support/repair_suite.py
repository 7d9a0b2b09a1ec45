"""A suite mined from the repair desk, and trials in it without a model."""

import json
import shutil
import textwrap
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from aiohttp import web

from runback_replay.basics import yamlfile
from runback_replay.basics.verdict import Evidence, Step
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.suites.suite import load_suite
from tests.support import repair_desk
from tests.support.bike_hire import calls, says, user
from tests.support.servers import serving

DESK = str(Path(repair_desk.__file__))
# In an action's arguments: the reference that the last booking was given.
LAST = "<last reference>"


def look(serial="D100"):
    return "get_device", {"serial": serial}


def book(serial="D100", speed="express", note="the screen is cracked across"):
    return "book_repair", {"serial": serial, "speed": speed, "note": note}


def courier(name="bike"):
    return "set_courier", {"reference": LAST, "courier": name}


def route(*stops):
    return "set_route", {"serial": "D100", "stops": list(stops)}


RECEIPT = "send_receipt", {"serial": "D100"}
HAND_OFF = "transfer_to_human", {"summary": "wants a person to call back"}
RECORDED = {
    "one": [look(), book()],
    "two": [look(), book(), book("D101", "slow")],
    "chain": [look(), book(), courier()],
    "route": [look(), route("York", "Hull")],
    "receipt": [look(), RECEIPT],
    "nothing": [look()],
    "person": [look(), HAND_OFF],
}
_TOOLS_YAML = """\
version: 1
tools:
  get_device: read
  book_repair: {kind: write, free_text: [note]}
  set_courier: write
  set_route: write
  send_receipt: write
  transfer_to_human: handoff
"""


def _resolved(arguments, contents):
    references = [json.loads(text)["reference"] for text in contents if '"reference"' in text]
    return {name: references[-1] if value == LAST else value for name, value in arguments.items()}


def _dialogue(actions):
    state, contents = repair_desk.reset(None), []
    messages = [{"role": "system", "content": "You run a repair desk."}, user("My phone D100 is broken.")]
    for tool, arguments in actions:
        arguments = _resolved(arguments, contents)
        contents.append(repair_desk.answer(state, tool, arguments))
        messages += [
            calls(tool, arguments),
            {"role": "tool", "tool_call_id": "call_1", "content": contents[-1]},
        ]
    return [*messages, says("Done."), user("Thanks.")]


@cache
def _mined(folder):
    """Mined with the kinds of the tools given, so that these tests do not rest on how much is learned."""
    from runback_proxy.store.selection import Selection
    from runback_proxy.store.store import Store
    from runback_proxy.traffic import Conversation
    from runback_proxy.wire.chat.messages import decode_message, decode_tool
    from runback_replay.mining.miner import mine

    tools = tuple(decode_tool({"name": name, "parameters": {"type": "object"}}) for name in repair_desk.TOOLS)
    conversations = [
        Conversation(
            id=f"talk-{task}",
            task=task,
            messages=tuple(map(decode_message, _dialogue(actions))),
            tools=tools,
            outcome="success",
            model="recorded",
        )
        for task, actions in RECORDED.items()
    ]
    (folder / "suite").mkdir(parents=True)
    with Store.open(str(folder / "traffic.db"), create=True) as store:
        store.add(conversations)
        mine(store, folder / "suite", Selection())
        (folder / "suite" / "tools.yaml").write_text(_TOOLS_YAML)
        mine(store, folder / "suite", Selection())
    return folder / "suite"


class Desk:
    """A copy of the suite that a test may edit."""

    def __init__(self, tmp_path):
        self.home = tmp_path
        self.folder = Path(shutil.copytree(_mined(tmp_path.parent / "repair-desk"), tmp_path / "suite"))

    def load(self, backend=DESK, **settings):
        return load_suite(self.folder, WorldSettings(backend=backend, **settings))

    def expect(self, task, *, by_hand=False, **keys):
        """Sets keys of a scenario's `expect`. A function is given the old value."""
        suite = load_suite(self.folder)
        path = suite.files[scenario_of(suite, task).id]
        document = yamlfile.read(path)
        for key, value in keys.items():
            document["expect"][key] = value(document["expect"].get(key)) if callable(value) else value
        path.write_text(json.dumps(document))
        if by_hand:
            (self.folder / "recordings" / f"{document['id']}.json").unlink()

    def variant(self, source):
        """A world like the desk's, with some functions written anew."""
        path = self.home / "variant.py"
        path.write_text(Path(DESK).read_text().partition("\nTOOLS = ")[0] + textwrap.dedent(source))
        return str(path)


def scenario_of(suite, task):
    return next(scenario for scenario in suite.scenarios if scenario.task == task)


async def attempt(suite, task, actions):
    """The grade of a trial whose agent does these actions."""
    scenario, steps = scenario_of(suite, task), []
    async with suite.open_world(scenario) as world:
        start = await world.snapshot()
        for tool, arguments in actions:
            arguments = _resolved(arguments, [step.content for step in steps])
            answer = await world.call(tool, arguments)
            steps.append(Step(tool, arguments, answer.content, answer.source, answer.refused))
        return await suite.grade(scenario, Evidence(start, await world.snapshot(), steps, ()), world)


@contextmanager
def desk_over_http(*, isolated):
    """Set `.fault` to a function of the action and the body, which may give a response instead."""
    server = SimpleNamespace(states={}, requests=[], fault=lambda action, body: None)

    async def handle(request):
        action, body = request.path.rpartition("/")[2], await request.json()
        server.requests.append((action, body, request.headers))
        if (response := server.fault(action, body)) is not None:
            return await response if hasattr(response, "__await__") else response
        key = body["trial"] if isolated else "shared"
        if action == "reset":
            server.states[key] = repair_desk.reset(None)
            return web.json_response({"isolated": isolated})
        if action == "close":
            return web.json_response(server.states.pop(key) and {})
        if action == "snapshot":
            return web.json_response(server.states[key])
        return web.json_response(
            {"result": repair_desk.answer(server.states[key], body["tool"], body["arguments"])}
        )

    with serving(handle) as url:
        server.url = f"{url}/test-api"
        yield server
