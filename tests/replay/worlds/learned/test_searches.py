"""What is learned about a search, and how the world answers one that nobody recorded."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runback_proxy.errors import RunbackError
from runback_proxy.messages import ToolSpec
from runback_proxy.textfile import write_text
from runback_replay.basics import yamlfile
from runback_replay.mining.tools.learner import learn
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.search.pages import next_call, page_of
from runback_replay.worlds.learned.supplied import Supplied, SuppliedAnswer
from tests.support.actions import backend_of, mined, play, scenario_of, talk
from tests.support.ticket_search import (
    SEARCH,
    Desk,
    Habits,
    account,
    next_page,
    recording,
    rows_in,
    tickets_of,
    traffic,
)

PLAIN = Habits(envelope="total", whose="signed_in")


def calling(*calls):
    return lambda call: [call(tool, arguments) for tool, arguments in calls]


class Trial:
    """A customer's world and real backend, learned from others' traffic and this customer's `calls`."""

    def __init__(self, habits, *calls, customer=20, writes=0.0):
        own = recording(habits, customer, calling(*calls))
        self.backend = backend_of([*traffic(habits, customers=16, writes=writes), own])
        self.world = self.backend.open(mined(self.backend, own), own)
        self.desk = Desk(habits, customer)

    def ask(self, tool=SEARCH, **arguments):
        """The answer's source, whether it is right, and its text."""
        answer = self.world.answer(tool, arguments)
        return answer.source, answer.content == self.desk.call(tool, arguments), answer.content


def world_of(conversations, **corrections):
    backend = backend_of(conversations, **corrections)
    return backend.open(mined(backend, conversations[0]), conversations[0])


def search_of(conversations, tool):
    return backend_of(conversations).rules.tool(tool).search


def test_each_argument_gets_its_test():
    search = search_of(
        traffic(Habits(until="midnight", text="all_words", whose="account", says_none=True)), SEARCH
    )
    assert {name: (rule.test, rule.fields[:1]) for name, rule in search.filters.items()} == {
        "status": ("equal", ["status"]),
        "query": ("all_words", ["subject"]),
        "min_priority": ("at_least", ["priority"]),
        "created_from": ("at_least", ["created"]),
        "created_to": ("at_most", ["created"]),
        "account_id": ("context", []),
    }
    assert search.filters["created_to"].midnight
    assert (search.key, search.order, search.needs) == ("ticket_id", "-created", ["account_id"])
    assert search.none == "No tickets found."


def test_what_was_learned_survives_its_file(tmp_path):
    learned = learn(traffic(Habits(paging="base64", envelope="more"), customers=8), {})
    write_text(tmp_path / "tools.yaml", yamlfile.dump(learned.tools_document))
    assert LearnedBackend.load(tmp_path).rules == learned.rules


def test_a_narrower_search_is_sure_unless_backends_would_differ():
    trial = Trial(PLAIN, (SEARCH, {}))
    assert trial.ask(status="open")[:2] == ("derived", True)
    assert trial.ask(status="OPEN")[:2] == ("guessed", True)
    assert trial.ask(query="printer")[:2] == ("guessed", True)
    assert trial.ask(status="escalated")[:2] == ("guessed", True)


def test_a_filter_that_was_left_out_may_have_had_a_default():
    trial = Trial(Habits(envelope="total", whose="signed_in", since="2025-03-15"), (SEARCH, {}))
    assert trial.ask(created_from="2025-03-01")[:2] == ("guessed", False)


def test_a_wider_search_is_a_guess_from_the_rows_that_were_seen():
    trial = Trial(PLAIN, (SEARCH, {"status": "open"}), (SEARCH, {"status": "closed"}))
    source, _, content = trial.ask()
    assert source == "guessed"
    assert rows_in(content) == [r for r in rows_in(trial.desk.call(SEARCH, {})) if r["status"] != "pending"]


def test_rows_that_everyone_sees_come_from_other_conversations():
    trial = Trial(Habits(), ("get_ticket", {"ticket_id": "T-1"}))
    assert trial.ask(status="open", min_priority=2, created_from="2025-03-03")[:2] == ("guessed", True)


def test_a_search_without_its_account_has_no_answer():
    habits = Habits(whose="account")
    trial = Trial(habits, (SEARCH, {"account_id": account(20)}))
    assert trial.world.answer(SEARCH, {"status": "open"}).source == "unknown"
    assert rows_in(trial.world.answer(SEARCH, {"account_id": account(99)}).content) == []


def test_customers_who_come_back_do_not_make_their_rows_everyones():
    habits = Habits(paging="cap", envelope="more", whose="signed_in", usual=1)
    calls = [(SEARCH, {"status": status}) for status in ("open", "pending", "closed")]
    conversations = [recording(habits, customer, calling(*calls)) for customer in (2, 2, 6, 6, 9, 9)]
    assert search_of(conversations, SEARCH).shared is False


@pytest.mark.parametrize("paging", ["offset", "page", "token", "base64", "last_id"])
def test_a_list_that_was_seen_can_be_read_in_pages_of_another_size(paging):
    habits = Habits(paging=paging, envelope="more", whose="signed_in")
    size = "per_page" if paging == "page" else "limit"
    trial = Trial(habits, (SEARCH, {size: 50}))
    arguments, rows, sources = {size: 2}, [], set()
    while arguments:
        answer = trial.world.answer(SEARCH, arguments)
        assert paging == "token" or answer.content == trial.desk.call(SEARCH, arguments)
        rows += rows_in(answer.content)
        sources.add(answer.source)
        arguments = next_page(habits, arguments, answer.content)
    assert len(rows) == 6
    assert rows == rows_in(trial.desk.call(SEARCH, {size: 50}))
    # Nobody can spell another backend's opaque token.
    assert sources == ({"guessed", "derived"} if paging == "token" else {"derived"})


def test_pages_are_put_together_and_what_lies_beyond_them_is_a_guess():
    habits = Habits(paging="offset", envelope="total", whose="signed_in")
    trial = Trial(habits, (SEARCH, {"limit": 2}), (SEARCH, {"limit": 2, "offset": 2}))
    assert trial.ask(limit=3, offset=1)[:2] == ("derived", True)
    assert trial.ask(limit=3, offset=2)[:2] == ("guessed", False)
    assert trial.ask(limit=-1)[0] == "guessed"


def test_the_backends_own_page_sizes_are_learned():
    search = search_of(traffic(Habits(paging="offset", envelope="more", usual=3, largest=8)), SEARCH)
    assert (search.most, search.paging.largest) == (3, 8)
    assert search_of(traffic(Habits(paging="cap", usual=5)), SEARCH).most == 5


def test_a_token_may_stand_for_the_filters():
    pages = [
        {"items": [{"id": f"P{n}", "kind": "tea"}], "next": token} for n, token in enumerate(["zq", None])
    ]
    world = world_of(
        [talk("a", ("list_items", {"kind": "tea"}, pages[0]), ("list_items", {"cursor": "zq"}, pages[1]))]
    )
    answer = world.answer("list_items", {"kind": "tea", "cursor": "zq"})
    assert json.loads(answer.content) == pages[1]
    assert world.answer("list_items", {"kind": "tea", "cursor": "made up"}).source == "unknown"


def ticket_with(status):
    return {"ticket_id": next(t["ticket_id"] for t in tickets_of(PLAIN, 20) if t["status"] == status)}


def test_a_search_follows_the_trials_writes():
    trial = Trial(PLAIN, (SEARCH, {}), (SEARCH, {"status": "closed"}), writes=0.9)
    trial.ask("close_ticket", **ticket_with("open"))
    trial.ask("delete_ticket", **ticket_with("pending"))
    assert [trial.ask(status=status)[1] for status in ("open", "pending", "closed")] == [True] * 3


def test_a_list_recorded_after_a_removal_is_not_given_before_it():
    gone = ticket_with("open")
    trial = Trial(PLAIN, (SEARCH, {"status": "open"}), ("delete_ticket", gone), (SEARCH, {}))
    source, _, content = trial.ask()
    assert source == "guessed"
    assert gone["ticket_id"] in content
    trial.ask("delete_ticket", **gone)
    assert trial.ask()[:2] == ("recorded", True)


def test_a_write_to_a_row_on_another_page_makes_this_one_a_guess():
    habits = Habits(paging="limit", envelope="total", whose="signed_in")
    trial = Trial(habits, (SEARCH, {"limit": 1}))
    trial.ask("delete_ticket", ticket_id=rows_in(trial.desk.call(SEARCH, {"limit": 50}))[-1]["ticket_id"])
    assert trial.ask(limit=1)[0] == "guessed"


def test_a_new_row_is_found_in_its_accounts_list():
    arguments = {"account_id": account(20)}
    trial = Trial(Habits(whose="account"), (SEARCH, arguments), writes=0.9)
    made = json.loads(trial.ask("create_ticket", subject="Kettle is cold", priority=2)[2])
    source, _, content = trial.ask(**arguments)
    assert source == "guessed"
    assert made in rows_in(content)


def test_a_count_is_of_the_rows_of_a_search():
    def agent(call):
        call(SEARCH, {})
        call("count_tickets", {"status": "open"})

    conversations = [*(recording(PLAIN, n, agent) for n in range(20, 26)), *traffic(PLAIN, customers=10)]
    answer = world_of(conversations).answer("count_tickets", {"status": "closed"})
    assert (answer.source, answer.content) == (
        "derived",
        Desk(PLAIN, 20).call("count_tickets", {"status": "closed"}),
    )
    assert world_of(conversations[::-1]).answer("count_tickets", {"min_priority": 1}).source != "derived"


def test_a_row_that_everyone_sees_can_be_fetched_by_its_key():
    ticket = tickets_of(Habits(), 0)[0]
    trial = Trial(Habits(), ("count_tickets", {}))
    assert trial.ask("get_ticket", ticket_id=ticket["ticket_id"])[:2] == ("guessed", True)
    other = tickets_of(PLAIN, 3)[0]["ticket_id"]
    assert (
        Trial(PLAIN, ("count_tickets", {})).world.answer("get_ticket", {"ticket_id": other}).source
        == "unknown"
    )


SHOES = [
    {"sku": f"S-{n}", "name": f"Shoe {n}", "size": 40 + n % 3, "price": 90 - 7 * (n * 5 % 9)}
    for n in range(9)
]


def test_a_size_that_the_rows_have_is_no_page_size():
    calls = [("find_shoes", {"size": n}, [s for s in SHOES if s["size"] == n]) for n in (40, 41)]
    search = search_of([talk("a", *calls)], "find_shoes")
    assert (search.paging.size, search.filters["size"].test) == (None, "equal")


def test_a_direction_that_the_rows_have_is_no_order():
    rows = [{"call_id": f"C{n}", "direction": ("inbound", "outbound")[n % 2]} for n in range(4)]
    world = world_of(
        [talk("a", ("list_calls", {}, rows), ("list_calls", {"direction": "inbound"}, rows[::2]))]
    )
    assert json.loads(world.answer("list_calls", {"direction": "outbound"}).content) == rows[1::2]


@pytest.mark.parametrize(
    ("arguments", "highest_first"),
    [
        ({"sort_by": "price"}, False),
        ({"sort_by": "-price"}, True),
        ({"sort_by": "price", "order": "desc"}, True),
    ],
)
def test_an_order_that_nobody_asked_for_is_guessed_from_its_name(arguments, highest_first):
    tool = ToolSpec("find_shoes", parameters={"properties": {"sort_by": {}, "order": {}, "limit": {}}})
    world = world_of([talk("a", ("find_shoes", {}, SHOES), tools=(tool,))])
    answer = world.answer("find_shoes", arguments | {"limit": 2})
    assert answer.source == "guessed"
    assert json.loads(answer.content) == sorted(SHOES, key=lambda s: s["price"], reverse=highest_first)[:2]


def test_a_search_of_long_texts_that_only_filters_keeps_its_other_filters():
    body = "This is a long enough message about the matter that is named in its subject."
    subjects = ["Rent due", "Lift repair", "Keys found"]
    mails = [
        {"mail_id": f"M{n}", "subject": subjects[n % 3], "sent": f"2025-01-0{n + 1}", "body": body}
        for n in range(9)
    ]
    tool = ToolSpec("search_mail", parameters={"properties": {"query": {}, "sent_after": {}}})
    calls = [("search_mail", {"query": subject}, mails[n::3]) for n, subject in enumerate(subjects)]
    world = world_of([talk("a", *calls, tools=(tool,))])
    answer = world.answer("search_mail", {"query": "rent", "sent_after": "2025-01-05"})
    assert json.loads(answer.content) == [mails[6]]


def test_a_series_by_day_is_cut_to_the_window():
    visits = {f"2025-02-{day:02}": day * 7 % 11 for day in range(1, 20)}

    def window(first, last):
        dates = {"start_date": f"2025-02-{first:02}", "end_date": f"2025-02-{last:02}"}
        return "get_visits", dates, {k: v for k, v in visits.items() if first <= int(k[-2:]) <= last}

    tool, arguments, real = window(4, 6)
    world = world_of([talk("a", window(1, 9), window(12, 14), window(8, 19))])
    assert json.loads(world.answer(tool, arguments).content) == real


def test_a_search_written_by_hand_answers_from_a_complete_scenario(tmp_path):
    write_text(tmp_path / "tools.yaml", TOOLS)
    state = {"shoes": {shoe["sku"]: shoe for shoe in SHOES}}
    world = LearnedBackend.load(tmp_path).open(scenario_of({"state": state, "complete": True}), None)
    answer = world.answer("find_shoes", {"size": 41, "limit": 2})
    cheapest = sorted((shoe for shoe in SHOES if shoe["size"] == 41), key=lambda shoe: shoe["price"])
    assert (answer.source, json.loads(answer.content)) == ("derived", {"shoes": cheapest[:2], "total": 3})


TOOLS = """\
version: 2
tools:
  find_shoes:
    kind: read
    collection: shoes
    search:
      filters:
        size: {test: equal, fields: [size]}
      key: sku
      fields: [sku, name, size, price]
      order: price
      most: 20
      paging: {size: limit}
      answer: {shoes: '${records}', total: '${total}'}
"""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            "fields: [size]",
            "fields: [sise]",
            "line 6: .*`filters.size` names `sise`, .*\\(sku, name, size, price\\)",
        ),
        (", fields: [size]", "", "line 8: .*the test `equal` needs `fields`"),
        ("test: equal", "test: equals", "line 8: .*filters.size.test: input should be 'equal'"),
        ("test: equal", "test: hidden", "line 8: .*takes no `fields`"),
        ("test: equal", "test: none_of", "line 8: .*`values`"),
        ("key: sku", "key: id", "`key` names `id`"),
        (
            "key: sku",
            "needs: [colour]",
            "`needs` names `colour`, which is not one of the `filters` \\(size\\)",
        ),
        ("key: sku", "shared: [colour]", "`shared` names `colour`"),
        ("key: sku", "only: {colour: red}", "`only` names `colour`"),
        ("key: sku", "sorts: {sort: {cheapest: cost}}", "`sorts` names `cost`"),
        ("key: sku", "of: find_boots", "tools.find_shoes.search.of: no tool is named `find_boots`"),
        ("      fields: [sku, name, size, price]\n", "", "needs the `fields`"),
        ("order: price", "order: -cost", "`order` names `cost`"),
        ("most: 20", "most: 0", "line 12: .*most: input should be greater than or equal to 1"),
        ("size: limit", "size: size", "`size` may be under only one of"),
        ("size: limit", "size: n, page: n", "line 13: .*must name different arguments"),
        ("size: limit", "cursor_is: '${offset}'", "line 13: .*`cursor_is` needs `cursor`"),
        ("size: limit", "cursor: c, cursor_is: '${ofset}'", "`cursor_is` names `ofset`"),
        ("size: limit", "cursor: c, encoding: base64", "`encoding` needs `cursor_is`"),
        ("${total}", "${totl}", "`answer` names `totl`"),
        ("${records}", "none", "needs `\\$\\{records\\}`"),
    ],
)
def test_a_bad_edit_names_its_place_and_cause(tmp_path, old, new, complaint):
    write_text(tmp_path / "tools.yaml", TOOLS.replace(old, new))
    with pytest.raises(RunbackError, match=f"tools.yaml.*{complaint}"):
        LearnedBackend.load(tmp_path)


NAMES = st.sampled_from(["id", "status", "total", "next", "a.b", "-x", "", "*", "${x}", "price", "value"])
PLAIN_VALUES = st.sampled_from(
    [
        None,
        True,
        0,
        1,
        2,
        -1,
        2.5,
        10**30,
        "",
        "all",
        "A1",
        "A2",
        "²",
        "2025-01-02",
        "9999-12-31T23:59:59-09:00",
    ]
)
VALUES = st.recursive(
    PLAIN_VALUES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
ARGUMENTS = st.dictionaries(
    st.sampled_from(
        ["limit", "page", "offset", "cursor", "query", "status", "sort", "max_price", "include_x"]
    ),
    VALUES,
    max_size=3,
)
ROWS = st.lists(st.dictionaries(NAMES, VALUES, max_size=3).map(lambda row: {"id": "A1"} | row), max_size=3)
RESULTS = (
    ROWS | VALUES | st.builds(lambda rows, rest: rest | {"rows": rows}, ROWS, st.dictionaries(NAMES, VALUES))
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(ARGUMENTS, RESULTS), min_size=1, max_size=5), ARGUMENTS)
def test_odd_traffic_is_mined_and_odd_calls_are_answered(calls, arguments):
    first = ("list_things", {"status": "first"}, calls[0][1])
    conversation = talk("a", first, *(("list_things", *call) for call in calls))
    world = world_of([conversation])
    assert world.answer(*first[:2]).content == conversation.actions[0].result.content
    assert world.answer("list_things", arguments).source in ("recorded", "derived", "guessed", "unknown")


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [({"query": "is"}, "fail"), ({"query": "is", "assignee": "me"}, "inconclusive")],
    ids=["filters that are understood", "one that is not"],
)
def test_a_selection_from_known_rows_excuses_nothing(arguments, verdict):
    habits, mine = Habits(envelope="total", whose="account"), {"account_id": account(20)}
    closed = next(ticket for ticket in tickets_of(habits, 20) if ticket["status"] == "open")
    job = (SEARCH, mine | {"status": "open"}), ("close_ticket", {"ticket_id": closed["ticket_id"]})
    own = recording(habits, 20, calling(*job))
    backend = backend_of([*traffic(habits, customers=16, writes=0.5), own])
    search = SEARCH, mine | arguments | {"min_priority": closed["priority"] + 1}
    steps, grade = play(backend, mined(backend, own), own, [search])
    assert (steps[0].source, grade.verdict) == ("guessed", verdict)


class TestListsThatGoOn:
    HABITS = Habits(envelope="total", whose="account", paging="offset", usual=3)
    MINE = {"account_id": account(20)}

    def played(self, calls, *supplied):
        first = next(t for t in Desk(self.HABITS, 20).tickets if t["status"] == "open")
        job = (SEARCH, self.MINE), ("close_ticket", {"ticket_id": first["ticket_id"]})
        own = recording(self.HABITS, 20, calling(*job))
        backend = backend_of([*traffic(self.HABITS, customers=16, writes=0.5), own])
        real = Desk(self.HABITS, 20).call
        backend.supplied = Supplied(
            SuppliedAnswer(tool=SEARCH, arguments=each, result=real(SEARCH, each)) for each in supplied
        )
        return play(backend, mined(backend, own), own, [(SEARCH, each) for each in calls])

    def test_a_guess_from_part_of_a_list_is_still_an_excuse(self):
        steps, grade = self.played([self.MINE | {"min_priority": 5}])
        assert (steps[0].source, grade.verdict) == ("guessed", "inconclusive")

    def test_a_supplied_page_gives_the_count_and_the_rows_of_other_pages(self):
        whole, part = (self.MINE | {"min_priority": 1, **paging} for paging in ({"limit": 50}, {"offset": 3}))
        steps, _ = self.played([whole, part], whole)
        assert [step.source for step in steps] == ["supplied", "guessed"]
        assert steps[1].content == Desk(self.HABITS, 20).call(SEARCH, part)


@pytest.mark.parametrize("paging", ["offset", "page", "token"])
def test_the_call_for_each_next_page_is_the_backends(paging):
    habits = Habits(envelope="total", paging=paging)
    search, real = search_of(traffic(habits), SEARCH), Desk(habits)
    arguments, seen = {}, []
    while arguments is not None:
        page = page_of(search, Recorded(SEARCH, arguments, real.call(SEARCH, arguments), False), {})
        seen += [row["ticket_id"] for row in page.rows]
        arguments = next_call(search, page, arguments)
    assert sorted(seen) == sorted(ticket["ticket_id"] for ticket in real.tickets)
