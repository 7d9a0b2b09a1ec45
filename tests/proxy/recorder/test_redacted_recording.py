import json
import random

import pytest
from msgspec.structs import replace

from runback_proxy.exchange import Label
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.store.store import Store
from tests.support.exchanges import START, SYSTEM, asked, calls_of, chat, exchange, result, said, user
from tests.support.playback import completion_events
from tests.support.proxy import files_holding

EMAIL = "zelda.planted@example.org"


def redacting(store):
    return Recorder(store, Redactor(RedactionSettings(fields=("name",)), b"a key for the tests"))


def talk(name="Zelda Quarrington", prompt=SYSTEM):
    """The name is said in prose two calls before a tool result shows that it is one."""
    return [
        prompt,
        user(f"I am {name}, {EMAIL}"),
        said(f"Hello {name}."),
        user("Find my account"),
        asked("find_user", email=EMAIL),
        result(json.dumps({"name": name, "email": EMAIL})),
        said("Found it."),
        user(f"Put it under {name}"),
        said(f"Done, {name}."),
    ]


@pytest.mark.parametrize("order", ["forwards", "backwards"])
def test_a_name_that_is_learned_late_is_cleaned_from_what_was_stored_before(db, tmp_path, order):
    messages = talk(prompt={"role": "system", "content": "Signed in: Zelda Quarrington"})
    fields = {"tags": ("Quarrington",), "task": "Help Zelda", "settings": {"metadata": {"note": "for Zelda"}}}
    # The last request no longer holds the tool result, so only the conversation knows the name.
    calls = calls_of(
        messages, send=lambda history: [history[0], *history[1:][-3 if len(history) < 8 else -2 :]], **fields
    )
    calls[-1] = chat(
        [messages[0], *messages[4:5], result("[cleared]"), *messages[6:8]], messages[8], 15, **fields
    )
    refusal = b'{"error": {"message": "Cannot serve Zelda Quarrington"}}'
    calls.insert(1, replace(calls[1], id="failed", started=START + 2, status=500, response_body=refusal))
    with Store.open(db, create=True) as store:
        for call in calls if order == "forwards" else calls[::-1]:
            redacting(store).record([call])
        (conversation,) = store.conversations()
        everything = repr((conversation, store.requests([call.id for call in calls])))
        # While the store is open, so that its WAL is still there.
        for planted in ("Zelda", "Quarrington", "planted"):
            assert planted not in everything
            assert files_holding(tmp_path, planted) == []
    assert (len(conversation.calls), len(conversation.messages), len(conversation.tags)) == (5, 9, 1)
    found = json.loads(conversation.actions[0].result.content)
    assert conversation.messages[1].text == f"I am {found['name']}, {found['email']}"
    assert conversation.messages[-1].text == f"Done, {found['name']}."
    assert conversation.actions[0].call.parsed() == {"email": found["email"]}


def test_no_name_stays_in_the_files_of_a_busy_store(tmp_path):
    chance = random.Random(0)
    names = ["Planted" + "".join(chance.choices("abcdefghij", k=chance.randint(3, 12))) for _ in range(150)]
    calls = [call for name in names for call in calls_of(talk(name), chance.uniform(0, 30))]
    calls.sort(key=lambda call: call.started)
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        recorder = redacting(store)
        recorder.record(calls[:40])
        assert files_holding(tmp_path, "Planted"), "nothing has shown yet that these are names"
        for start in range(40, len(calls), 40):
            recorder.record(calls[start : start + 40])
        assert store.count() == 150
        assert files_holding(tmp_path, "Planted") == []


def test_calls_that_went_wrong_are_redacted_like_the_rest(tmp_path):
    request = {"model": "gpt-4o", "messages": [user(f"I am {EMAIL}")], "user": EMAIL}
    batch = [
        exchange(request, {"error": {"message": f"Bad user {EMAIL}"}}, 0, status=400),
        exchange(request, b"".join(completion_events(said(f"Hi {EMAIL}"))[:2]), 1, ending="client_left"),
        exchange(f"broken {EMAIL}".encode(), f"broken too {EMAIL}".encode(), 2),
        exchange({"model": "m", "input": EMAIL}, {"data": []}, 3, path="/embeddings"),
        chat([user("Hi")], said("Hello"), 4, conversation=EMAIL, agent=EMAIL, task=EMAIL, tags=(EMAIL,)),
        Label(EMAIL, "success", START),
        Label(f"other.{EMAIL}", "success", START),
    ]
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        redacting(store).record(batch)
        assert files_holding(tmp_path, "planted") == []
        assert len(list(store.calls())) == 5
        assert store.undecoded(batch[2].id)[0].startswith(b"broken ")
        assert [each.outcome for each in store.conversations()] == ["success"]


def test_a_customers_name_does_not_change_the_prompt_that_everybody_shares(db):
    prompt = {"role": "system", "content": "Grant refunds within 30 days."}
    with Store.open(db, create=True) as store:
        redacting(store).record([chat([prompt, user(f"Hi {n}")], said("Hello"), n) for n in range(10)])
        redacting(store).record(calls_of(talk("Grant", prompt), 20))
        conversations = list(store.conversations())
    assert {each.messages[0].text for each in conversations} == {prompt["content"]}
    assert "Grant" not in repr(conversations[-1].messages[1:])
