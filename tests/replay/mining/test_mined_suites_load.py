"""Whatever the proxy recorded, the suite that `mine` writes loads, and holds what was sent."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runback
from runback_proxy.messages import Message, Text
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_replay.mining.miner import mine
from runback_replay.models.requests import replayed
from runback_replay.specs.request_pattern import find_pattern, system_prompt
from tests.support.bike_hire import mine_suite
from tests.support.parcel_desk import action
from tests.support.recording import emptied
from tests.support.wire_desk import PATHS, conversation

# Text that YAML would read as something else, or cannot write plainly.
AWKWARD = [
    "",
    " ",
    "no",
    "null",
    "~",
    "1e3",
    "0o17",
    "1_000",
    "2026-01-01",
    "<<",
    "=",
    "a: b",
    "# c",
    "{{x}}",
]
AWKWARD += ["a\n", "\n a", "a\r\nb", "\x00", "\x85", "\u2028", "\ufeff", "\t", "x" * 200]
texts = st.sampled_from(AWKWARD) | st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(texts, values, max_size=3)
schemas = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(("properties", "required", "additionalProperties"), values)
)
functions = st.fixed_dictionaries(
    {"name": texts.filter(bool)},
    optional={
        "description": texts | st.none(),
        "strict": st.none() | st.booleans(),
        "cache_control": objects,
    },
)
hosted = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["web_search", "mcp", "custom", "bash_20250124"]),
        "name": texts.filter(bool),
        "filters": values,
    }
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store.open(str(tmp_path_factory.mktemp("generated") / "traffic.db"), create=True) as store:
        yield store


@settings(max_examples=80)
@given(
    api=st.sampled_from(list(PATHS)),
    offered=st.lists(st.tuples(functions, schemas), max_size=3),
    others=st.lists(hosted, max_size=2),
    extra=objects,
    prompt=texts,
)
def test_a_mined_suite_loads_with_what_was_sent(api, offered, others, extra, prompt, store, tmp_path_factory):
    def change(body, *_):
        for function, schema in offered:
            tool = function | {"input_schema" if api == "anthropic" else "parameters": schema}
            body["tools"].append({"type": "function", "function": tool} if api == "chat" else tool)
        body["tools"] += others
        body["extra"] = extra
        holder, key = (
            (body["messages"][0], "content")
            if api == "chat"
            else (body, "system" if api == "anthropic" else "instructions")
        )
        holder[key] = prompt

    folder = tmp_path_factory.mktemp("suite")
    Recorder(emptied(store)).record(conversation(api, change))
    [recorded] = store.conversations()
    mine(store, folder, Selection())

    suite = runback.load_suite(folder)
    setup = suite.setup(suite.scenarios[0])
    assert (setup.api, setup.tools, setup.parameters) == (api, recorded.tools, replayed(recorded.parameters))
    assert setup.prompt == prompt.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")


@given(
    st.lists(
        st.lists(st.text("ab \n", min_size=1, max_size=40), min_size=1, max_size=3), min_size=1, max_size=3
    )
)
def test_a_prompts_blocks_are_put_together_and_cut_apart_again_without_loss(blocks):
    system = tuple(
        Message("system", tuple(Text(text, "chat", {"type": "text"}) for text in each)) for each in blocks
    )
    recorded = Conversation(id="c", messages=system)
    cut = find_pattern(recorded, {}).system_messages(system_prompt(recorded))

    assert cut == system


def test_a_very_long_key_in_a_refused_writes_record_does_not_stop_mining(tmp_path):
    def visit(n):
        record = {"rental_id": f"R10{n:02}", "status": "late" if n % 2 else "open", "k" * 2000: 2}
        answer = "Error: it cannot be cancelled" if n % 2 else record | {"status": "cancelled"}
        arguments = {"rental_id": record["rental_id"]}
        steps = [("get_rental", arguments, record), ("cancel_rental", arguments, answer)]
        return [{"role": "user", "content": "Cancel it"}, *(m for step in steps for m in action(*step))]

    assert len(runback.load_suite(mine_suite(tmp_path, list(map(visit, range(12))))).scenarios) == 12
