import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import printable
from runback_replay.models.metering import Spend
from runback_replay.reports.as_markdown import escape
from runback_replay.reports.writing import check_report_path, render_report, write_report
from tests.support.made_pilots import HOSTILE, Page, made_pilot

markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def hostile(run_store):
    arms = {"old": ["PP", "PP"], HOSTILE: ["FF", "?E"]}
    return made_pilot(run_store, arms, text=HOSTILE, scenario={"job": HOSTILE}, gates=["regression"])


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_users_text_stays_text_in_a_page(run_store, hostile, suffix):
    text = render_report(run_store, hostile, suffix).encode().decode()
    page = Page(text if suffix == ".html" else markdown.render(text))
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert page.text.replace("\u200b", "").count(printable(HOSTILE)) > 5


@given(st.text("a1 \n\t-+=#.)>*_`~|[]()<>&;:/@\\!$", min_size=1))
def test_escaped_markdown_shows_as_itself_alone_and_in_a_table(text):
    plain = " ".join(text.split())
    for template, tag in (("{}", "p"), ("| {} |\n|---|", "th"), ("## {}", "h2")):
        page = Page(markdown.render(template.format(escape(text))))
        assert page.text.replace("\u200b", "").strip() == plain
        assert not plain or page.tags[-1] == tag


def test_markdown_notifies_and_links_nobody():
    escaped = escape("@ann see #12 http://x.test www.x.test")
    assert not [word for word in ("@ann", "#12", "://", "www.") if word in escaped]


def test_junit_is_well_formed_whatever_was_said(run_store, hostile):
    root = ElementTree.fromstring(render_report(run_store, hostile, ".xml").encode())
    assert printable(HOSTILE) in root.find(".//failure").text


def test_junit_shows_only_a_full_pass_as_passed(run_store):
    arms = {"old": ["PP", "P?", "PE", "P.", "?F"]}
    results = made_pilot(run_store, arms, gates=["pass^1=0.1", "cost=1"])
    root = ElementTree.fromstring(render_report(run_store, results, ".xml"))
    assert {c.get("name"): [(e.tag, e.get("type")) for e in c] for c in root.iter("testcase")} == {
        "pass^1=0.1 for old": [("error", "undecided")],
        "cost=1 for old": [("error", "undecided")],
        "s0": [],
        "s1": [("error", "inconclusive")],
        "s2": [("error", "error")],
        "s3": [("error", "error")],
        "s4": [("failure", "fail")],
    }
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["7", "1", "5"]


def test_junit_has_a_test_for_each_gate(run_store):
    results = made_pilot(run_store, {"old": ["PP"], "new": ["PF"]}, gates=["pass^1=0.5", "pass^2=0.5"])
    passed, failed = ElementTree.fromstring(render_report(run_store, results, ".xml"))[0].iter("testcase")
    assert [part.tag for part in (*passed, *failed)] == ["system-out", "failure"]


def test_json_keeps_text_exact_and_callers_apart(run_store):
    spend = {"agent": Spend(calls=3, known_cost=0.5), "customer": Spend(calls=2, unpriced=2)}
    results = made_pilot(run_store, {"old": ["PP"], HOSTILE: ["F."]}, trial={"spend": spend})
    report = json.loads(render_report(run_store, results, ".json"))
    assert (report["version"], report["finished"], report["split"]) == (1, False, "test")
    assert report["decisions"] == {HOSTILE: "undecided"}
    assert report["arms"][HOSTILE]["results"] == {"s0": ["fail", None]}
    spent = report["arms"]["old"]["spend"]
    assert {who: (own["calls"], own["cost"]) for who, own in spent.items()} == {
        "agent": (6, 1.0),
        "customer": (4, None),
    }


@pytest.mark.parametrize(
    "arms", [{"a": [".."]}, {"a": ["EE"]}, {"a": ["P."], "b": [".."]}, {"a": ["EE"], "b": ["FP"]}]
)
@pytest.mark.parametrize("suffix", [".html", ".md", ".json", ".xml"])
def test_a_run_without_figures_still_has_a_report(run_store, arms, suffix):
    text = render_report(run_store, made_pilot(run_store, arms, scenario={"job": None}), suffix)
    assert "no trial ran to its end" in text or "no finished trials to compare" in text


def test_thousands_of_trials_make_a_small_file_that_says_what_it_left_out(run_store):
    results = made_pilot(run_store, {"old": ["PPPP"] * 400, "new": ["PFFF"] * 400}, text="word " * 600)
    html = render_report(run_store, results, ".html")
    text = Page(html).text
    assert len(html) < 700_000 and len(render_report(run_store, results, ".md")) < 20_000
    assert "Left out: 280 scenarios" in text and "394 more scenarios, without transcripts" in text
    assert "more characters)" in text


def test_a_report_goes_by_its_suffix_in_any_case(run_store, hostile, tmp_path):
    write_report(run_store, hostile, tmp_path / "new" / "Report.HTML")
    assert (tmp_path / "new" / "Report.HTML").read_text().lstrip().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("r.pdf", "ends in .html"), ("folder.html", "not a regular file"), ("file/r.md", "not a folder")],
)
def test_a_path_that_cannot_take_a_report_is_refused_early(tmp_path, name, cause):
    (tmp_path / "folder.html").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(RunbackError, match=cause):
        check_report_path(tmp_path / name)
