import json

import pytest

from runback_proxy.errors import RunbackError
from runback_replay.basics.world import WorldError
from runback_replay.models.settings import ModelSettings
from tests.support.bike_hire import model_server, says
from tests.support.repair_suite import RECEIPT, attempt, look, scenario_of

pytestmark = pytest.mark.anyio


async def test_a_bound_tool_is_live_and_the_others_stay_learned(desk):
    code = desk.variant("def price(state, serial):\n    return {'serial': serial, 'fee': 40}")
    suite = desk.load(None, bind={"send_receipt": f"{code}:price"})
    async with suite.open_world(scenario_of(suite, "nothing")) as world:
        learned, bound = await world.call(*look()), await world.call(*RECEIPT)
    assert (json.loads(bound.content), bound.source) == ({"serial": "D100", "fee": 40}, "live")
    assert learned.source == "recorded"


async def test_a_bound_write_may_do_more_than_the_recording_showed(desk):
    source = """
        def send_receipt(state, serial):
            state.setdefault("outbox", []).append(serial)
            return "Receipt sent"
    """
    suite = desk.load(None, bind={"send_receipt": desk.variant(source)})
    trials = ([RECEIPT], [], [RECEIPT, RECEIPT], [("send_receipt", {"serial": "D101"})], [RECEIPT])
    verdicts = [(await attempt(suite, "receipt", actions)).verdict for actions in trials]
    assert verdicts == ["pass", "fail", "fail", "fail", "pass"]


async def test_a_bound_function_that_breaks_is_a_fault(desk):
    suite = desk.load(None, bind={"get_device": desk.variant("def get_device(state, serial): 1 / 0")})
    with pytest.raises(WorldError, match="ZeroDivisionError"):
        await attempt(suite, "nothing", [look()])


def test_a_binding_that_could_never_be_used_is_refused(desk):
    with pytest.raises(RunbackError, match=r"no such tool.*get_device"):
        desk.load(None, bind={"get_devise": "json:loads"})
    with pytest.raises(RunbackError, match="belong to the learned world"):
        desk.load(bind={"get_device": "json:loads"})


async def test_a_model_fills_only_gaps_and_its_answers_are_guessed(desk):
    with model_server(customer=lambda body: says('{"serial": "D777", "status": "broken"}')) as server:
        suite = desk.load(None, model=ModelSettings(base_url=server.url, model="guesser"))
        async with suite.open_world(scenario_of(suite, "nothing")) as world:
            known, guessed = await world.call(*look()), await world.call(*look("D777"))
    assert (known.source, guessed.source, json.loads(guessed.content)["serial"]) == (
        "recorded",
        "guessed",
        "D777",
    )
    assert [body["model"] for body in server.customer] == ["guesser"]
