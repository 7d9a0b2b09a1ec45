"""Rules for arguments, and alternatives, hold on a real backend too."""

import pytest

from tests.support.repair_suite import RECEIPT, attempt, book, look

pytestmark = pytest.mark.anyio


async def verdicts(desk, task, *trials):
    suite = desk.load()
    return [(await attempt(suite, task, [look(), *writes])).verdict for writes in trials]


async def test_a_choice_and_a_required_text(desk):
    assert await verdicts(desk, "one", [book(speed="slow")]) == ["fail"]
    rule = {"tool": "book_repair", "choices": {"speed": ["slow", "express"]}, "contains": ["screen"]}
    desk.expect("one", arguments=[rule])
    trials = [book(speed="slow")], [book("D101", "slow")], [book(note="it is broken somehow")]
    assert await verdicts(desk, "one", *trials) == ["pass", "fail", "fail"]


async def test_an_alternative_is_carried_out_on_the_backend(desk):
    writes = [dict(zip(("tool", "arguments"), call, strict=True)) for call in (book(speed="slow"), RECEIPT)]
    desk.expect("one", alternatives=[{"writes": writes}])
    trials = [book()], [book(speed="slow"), RECEIPT], [book(speed="slow")], []
    assert await verdicts(desk, "one", *trials) == ["pass", "pass", "fail", "fail"]
