"""A free-text search, answered from the passages that were recorded."""

import json
from functools import cache

import pytest

from runback_replay.worlds.learned.ranking import Ranker
from tests.support.actions import backend_of, play, scenario_of, talk

ARTICLES = {
    "Returns": "You can return any unopened tea within thirty days, and the refund takes one week.",
    "Delivery": "Parcels are shipped on weekdays, and arrive at your door within three working days.",
    "Brewing": "Steep green leaves for two minutes in water that has cooled to eighty degrees.",
}
OWN = {"Your complaint": "Ada Okafor wrote that her kettle exploded on Monday, and she wants compensation."}
FOUND = {
    "money back": ["Returns", "Delivery"],
    "parcel arrival": ["Delivery"],
    "how to steep": ["Brewing", "Returns"],
}


def as_json(query, titles):
    hits = [{"title": t, "body": (ARTICLES | OWN)[t], "score": 0.9 - n / 2} for n, t in enumerate(titles)]
    return json.dumps({"query": query, "total": len(hits), "hits": hits})


def as_prose(query, titles):
    hits = [f"{n}. {title}\n{(ARTICLES | OWN)[title]}" for n, title in enumerate(titles, 1)]
    return "\n\n".join([f'Results for "{query}":', *hits]) if hits else f'Nothing matches "{query}".'


def searching(number, query, titles, spell=as_json):
    return talk(
        number,
        ("get_account", {"account_id": f"AC-{number}"}, {"account_id": f"AC-{number}", "plan": "free"}),
        ("search_help", {"query": query, "language": "en"}, spell(query, titles)),
    )


def traffic(spell):
    found = [*FOUND.items(), *FOUND.items(), ("zebra", []), ("kettle trouble", ["Your complaint", "Returns"])]
    return [searching(n, query, titles, spell) for n, (query, titles) in enumerate(found, 100)]


@cache
def centre(spell=as_json):
    return backend_of(traffic(spell))


def search(backend, query, recording=None, **others):
    call = "search_help", {"query": query, "language": "en"} | others
    return play(backend, scenario_of(), recording, [call])[0][0]


@pytest.mark.parametrize("spell", [as_json, as_prose])
@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("When is my PARCEL shipping?", ["Delivery"]),
        ("get my money", ["Returns"]),
        ("gift vouchers", []),
        ('"NEAR( * OR', []),
    ],
)
def test_a_new_query_is_answered_in_the_tools_own_format(spell, query, titles):
    step = search(centre(spell), query)
    assert (step.content, step.source) == (spell(query, titles), "guessed")


def test_no_more_passages_are_given_than_the_tool_gave_or_the_call_asks():
    query = "return parcels steep"
    assert json.loads(search(centre(), query).content)["total"] == 2
    rule = {"query": "query", "at": "hits", "limit": "top_k"}
    corrected = backend_of(traffic(as_json), search_help={"retrieves": rule})
    assert json.loads(search(corrected, query, top_k=3).content)["total"] == 3


@pytest.mark.parametrize("spell", [as_json, as_prose])
@pytest.mark.parametrize("query", ["kettle trouble", "exploded kettle"])
def test_a_passage_that_one_customer_got_is_shown_to_no_other(spell, query):
    assert "Okafor" not in search(centre(spell), query).content
    assert "Okafor" in search(centre(spell), query, recording=traffic(spell)[-1]).content


def test_a_team_can_say_that_every_passage_is_public():
    rule = {"query": "query", "at": "hits", "public": True}
    assert "Okafor" in search(backend_of(traffic(as_json), search_help={"retrieves": rule}), "kettle").content


def test_a_language_that_nobody_searched_in_has_no_answer():
    assert search(centre(), "Paket", language="de").source == "unknown"


def test_reviews_of_a_named_thing_are_not_ranked():
    calls = [("get_reviews", {"shop": f"{name} House"}, [text]) for name, text in ARTICLES.items()]
    assert (
        backend_of([talk(n, call) for n, call in enumerate(calls)]).rules.tools["get_reviews"].retrieves
        is None
    )


@pytest.mark.parametrize(
    ("query", "best"),
    [("resiliation", 0), ("Gebühr", 1), ("返品の期限", 2), ("환불", 3), ("ДОСТАВКИ", 4), ("refunding", 5)],
)
def test_words_are_matched_in_any_script_and_with_any_ending(query, best):
    texts = [
        "La résiliation est gratuite.",
        "Die Versandgebühren trägt der Käufer.",
        "返品は三十日以内です。",
    ]
    texts += ["환불은 일주일 걸립니다.", "Доставка занимает три дня.", "Refunds take a week."]
    assert Ranker((text, "") for text in texts).rank(query, [])[0].index == best


def test_one_trials_passages_are_not_kept_for_the_next():
    ranker = Ranker([("Refunds take a week.", "")])
    assert [match.index for match in ranker.rank("kettle", [("My kettle broke.", "")])] == [1]
    assert ranker.rank("kettle", []) == []
