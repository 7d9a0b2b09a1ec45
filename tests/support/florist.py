"""A florist's tools, and suites mined from a few conversations with them, for tests of arguments."""

import asyncio
import json

from msgspec.structs import replace

from runback_proxy.messages import Message, ToolSpec
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.grading.reissue import reissue
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite
from tests.support.actions import talk


def tool(name, required, **optional):
    """`required` names text arguments. Each optional one has its schema, or only a description."""
    schemas = {argument: {"type": "string"} for argument in required.split()}
    schemas |= {
        k: v if isinstance(v, dict) else {"type": "string", "description": v} for k, v in optional.items()
    }
    return ToolSpec(name, parameters={"type": "object", "properties": schemas, "required": required.split()})


def order_id(n):
    return f"FL-{4000 + 307 * n}"


def order(n, **fields):
    lines = [{"item_id": f"IT-{n}{k}7", "order_id": order_id(n)} for k in (1, 2)]
    link = f"https://pay.example/i/Qx{n}Zt"
    return {"order_id": order_id(n), "total": 40 + n, "wrap": "paper", "items": lines, "link": link} | fields


def look(n, **fields):
    return "get_order", {"order_id": order_id(n)}, order(n, **fields)


def visit(n, said, *actions, tools=(), task=None, outcome="success"):
    made = talk(n, *actions, said=said, task=task or str(n), outcome=outcome, tools=tuple(tools))
    return replace(made, messages=(*made.messages, Message.of("assistant", "That is done.")))


class Mined:
    """The suite that `runback mine` writes for these conversations."""

    def __init__(self, folder, conversations):
        self.folder, self._conversations = folder / "suite", {each.id: each for each in conversations}
        with Store.open(f"{folder}/runback.db", create=True) as store:
            store.add(conversations)
            mine(store, self.folder, Selection(outcome="success"))
        self.suite = load_suite(self.folder)

    def scenario(self, n):
        return next(each for each in self.suite.scenarios if each.source.conversation == str(n))

    def trial(self, n, *calls, said=None, **expect):
        """Each call is a tool and its arguments. The customer is the recorded one, unless `said` is given."""
        scenario = self.scenario(n)
        if expect:
            given = scenario.expect.model_dump(by_alias=True, exclude_defaults=True) | expect
            scenario = scenario.model_copy(update={"expect": type(scenario.expect).model_validate(given)})
        actions = [(name, arguments, json.dumps(None)) for name, arguments, *_ in calls]
        conversation = visit(n, said or self._conversations[str(n)].messages[0].text, *actions)
        return asyncio.run(reissue(self.suite, scenario, conversation))

    def verdict(self, n, *calls, **keys):
        return self.trial(n, *calls, **keys).grade.verdict
