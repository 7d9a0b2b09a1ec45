"""No span carries what the store redacts later."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.store import untraced
from runback_proxy.telemetry.calls import dimensions
from runback_proxy.telemetry.sender import Emitter
from runback_proxy.telemetry.stored import StoredTraffic
from runback_proxy.telemetry.tracer import Closing
from tests.support.exchanges import asked, calls_of, result, said, user

KEY = b"a key for the tests"
IDLE = timedelta(seconds=300)
MESSAGES = [
    user("I am Zelda, 2125550188, about order 1000200030."),
    asked("search", words="Zelda 2125550188"),
    result("Error: too many Zelda 2125550188"),
    said("Which Zelda?"),
    user("The first."),
    asked("find", n=1),
    result(json.dumps({"name": "Zelda", "phone": "212-555-0188"})),
    said("Found you."),
]
CALLS = calls_of(MESSAGES, tags=("for Zelda",), task="Help Zelda", settings={"stop": ["Zelda:"]})


def record(store, settings, calls):
    Recorder(store, Redactor(settings, KEY), traced=True).record(calls)


def sent(store, settings, after):
    """All that would go out, so long after the last call, or with None at a shutdown."""
    due, _ = untraced.due(store.database, None, 0, 100)
    until = None if after is None else datetime.now(UTC) + after
    bundles = list(Closing(StoredTraffic(store), due, until, IDLE, settings).bundles())
    spans = [span for bundle in bundles for span in Emitter("test").emit(bundle, content=True)]
    return "".join([*(span.to_json() for span in spans), *(str(dimensions(b.call)) for b in bundles)])


@pytest.mark.parametrize(
    ("spans", "after"), [("withhold", timedelta(0)), ("withhold", IDLE), ("delay", None)]
)
def test_under_named_fields_a_conversation_that_may_go_on_sends_no_words(store, spans, after):
    settings = RedactionSettings(fields=("name",), spans=spans)
    record(store, settings, CALLS[:2])
    text = sent(store, settings, after)
    assert "execute_tool search" in text and '"runback.content_withheld": "all"' in text
    assert "Zelda" not in text and "2125550188" not in text


def test_delayed_spans_go_out_clean_once_the_conversation_is_quiet(store):
    settings = RedactionSettings(fields=("name",), spans="delay")
    record(store, settings, CALLS[:2])
    assert sent(store, settings, IDLE / 2) == ""
    record(store, settings, CALLS[2:])
    text = sent(store, settings, IDLE)
    assert "about order 1000200030" in text and "content_withheld" not in text
    assert "Zelda" not in text and "2125550188" not in text


def test_without_fields_only_a_number_that_may_be_a_phone_s_is_withheld(store):
    record(store, RedactionSettings(), CALLS[:2])
    text = sent(store, RedactionSettings(), timedelta(0))
    assert "I am Zelda, [number], about order 1000200030." in text and "2125550188" not in text
    assert '"runback.content_withheld": "numbers"' in text
