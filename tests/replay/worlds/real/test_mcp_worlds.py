import asyncio
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from runback_proxy.errors import RunbackError
from runback_replay.basics.world import WorldError
from tests.support.proxy import wait_for
from tests.support.repair_suite import DESK, RECEIPT, attempt, book, look, scenario_of
from tests.support.servers import free_port

pytestmark = pytest.mark.anyio
COMMAND = [sys.executable, str(Path(DESK).with_name("repair_mcp.py"))]


def start(port):
    return subprocess.Popen([*COMMAND, str(port)], stdout=subprocess.DEVNULL)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_a_server_over_stdio_is_a_world_and_no_process_is_left(desk):
    before = set(psutil.Process().children())
    desk.expect("nothing", by_hand=True)
    suite = desk.load(f"mcp:{shlex.join(COMMAND)}")
    async with suite.open_world(scenario_of(suite, "nothing")) as world:
        booked, again = await world.call(*book()), await world.call(*book())
        assert (booked.source, booked.refused, again.refused) == ("live", False, True)
        assert (await world.call("book_repair", {"serial": 1})).refused
        assert (await world.call("runback_reset", {"trial": world.trial.id})).refused
        assert len((await world.snapshot())["jobs"]) == 1
        with pytest.raises(WorldError, match="send_receipt crashed"):
            await world.call(*RECEIPT)
        with pytest.raises(WorldError, match="did not answer send_receipt"):
            await world.call("send_receipt", {"serial": "die"})
    assert set(psutil.Process().children()) <= before


async def test_a_server_over_http_keeps_trials_apart_and_its_outage_is_a_fault(desk):
    port = free_port()
    with start(port) as server:
        try:
            wait_for(lambda: listens(port))
            url = f"mcp:http://127.0.0.1:{port}/mcp"
            with pytest.raises(RunbackError, match=r"no tool start_over.*reset_tool"):
                await attempt(desk.load(url, reset_tool="start_over"), "one", [])
            suite = desk.load(url)
            trials = ([book()], [look()], [book(), book("D101")], [book(note="it is wet")])
            grades = await asyncio.gather(*(attempt(suite, "one", actions) for actions in trials))
            assert ([g.verdict for g in grades], suite.isolated) == (["pass", "fail", "fail", "pass"], True)
            async with suite.open_world(scenario_of(suite, "one")) as world:
                server.kill()
                server.wait()
                with pytest.raises(WorldError, match="did not answer get_device"):
                    await world.call(*look())
            with pytest.raises(WorldError, match="did not start"):
                await attempt(suite, "one", [])
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./no-such-server", "No such file"),
        (f"{sys.executable} -c 'import absent'", "No module named 'absent'"),
    ],
)
async def test_a_server_that_does_not_start_is_bad_set_up(desk, command, message):
    with pytest.raises(RunbackError, match=message):
        await attempt(desk.load(f"mcp:{command}"), "one", [])


def test_without_the_extra_the_message_says_what_to_install(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "runback_replay.worlds.real.mcp", raising=False)
    with pytest.raises(RunbackError, match=r"pip install '\.\[mcp\]'"):
        desk.load("mcp:server")
