from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.messages import Media, Message, ToolCall, ToolResult
from runback_proxy.traffic import Call
from runback_replay.basics.verdict import Compared
from runback_replay.reports.as_html import environment
from runback_replay.reports.charts import cost_chart, curve_chart, trial_grid
from runback_replay.reports.transcripts import end_state, side_by_side, transcript_entries
from runback_replay.scoring.scores import TrialResult, summarise
from runback_replay.trials.record import TimedStep
from tests.support.made_pilots import HOSTILE, NOW, Page, dialogue, made_pilot

macros = environment().get_template("components.html").module


def score(passes, trials):
    return summarise(TrialResult("s", "s", "pass" if n < passes else "fail") for n in range(trials))


def marked(side):
    return [entry.text for entry in side.rest if entry.marked]


def test_recorded_text_stays_text_and_nothing_breaks_a_strict_policy(run_store):
    results = made_pilot(run_store, {HOSTILE: ["PF"]}, text=HOSTILE, scenario={"job": HOSTILE})
    picture = Message("user", (Media("image", "http://x.test/a.png"),))
    entries = transcript_entries([*dialogue((HOSTILE, {HOSTILE: HOSTILE}), text=HOSTILE), picture])
    drawn = [
        macros.transcript(entries),
        macros.side_by_side(side_by_side(entries, []), HOSTILE, HOSTILE),
        macros.end_state(end_state({}, [Compared(HOSTILE, HOSTILE, HOSTILE, "differs")]), HOSTILE),
        macros.grid(trial_grid(results.arms, lambda run, trial: f"/trials/{trial.number}")),
        macros.chart(curve_chart([(HOSTILE, results.scores[0])], 0.5)),
        macros.end_state(end_state({HOSTILE: HOSTILE}), HOSTILE),
    ]
    for html in drawn:
        page = Page(html.encode().decode())
        assert "<script>alert(1)</script>" in page.text and "\\x00\\ud800" in page.text
        assert not {"script", "img", "style"} & set(page.tags)
        assert not [name for name, _ in page.attributes if name in ("style", "src") or name.startswith("on")]
    assert ("href", "/trials/2") in Page(drawn[3]).attributes


def test_an_action_holds_its_result_source_and_time():
    step = TimedStep("get", {}, "Hello", "guessed", True, position=3, started=NOW, duration=0.25)
    entries = transcript_entries(
        dialogue(("get", {"id": 7})), [step], [Call(id="1", position=2, duration=1.5)]
    )
    assert [entry.kind for entry in entries] == ["prompt", "customer", "action", "agent"]
    text = " ".join(Page(macros.transcript(entries)).text.split())
    assert "get(7) refused guessed model 1.5 s · tool 250 ms" in text and "Result" in text


def test_a_recorded_action_takes_the_pause_between_its_calls():
    calls = [
        Call(id="1", position=2, started=NOW, duration=1.0),
        Call(id="2", position=4, started=NOW + timedelta(seconds=3), duration=1.0),
    ]
    assert transcript_entries(dialogue(("get", {})), calls=calls)[2].seconds == 2


def test_unanswered_broken_and_provider_run_calls_are_shown():
    search = (ToolCall("p", "search", "{}", provider_run=True), ToolResult("p", "found", provider_run=True))
    entries = transcript_entries([Message("assistant", (*search, ToolCall("1", "get", '{"id": ')))])
    assert [(e.text, e.result, e.arguments) for e in entries] == [
        ("search", "found", "{}"),
        ("get", None, '{"id": '),
    ]


def test_the_first_differing_action_ignores_spelling():
    left = transcript_entries(dialogue(("get", {"a": 1, "b": 2.0}), ("refund", {"to": "card"}), ("x", {})))
    right = transcript_entries(dialogue(("get", {"b": 2, "a": 1}), ("refund", {"to": "credit"}), ("y", {})))
    both = side_by_side(left, right)
    assert (both.position, marked(both.left), marked(both.right)) == (2, ["refund"], ["refund"])
    assert side_by_side(left, left).position is None


def test_a_missing_action_is_marked_on_both_sides():
    left = transcript_entries(dialogue(("get", {}), ("cancel", {})))
    both = side_by_side(left, transcript_entries(dialogue(("get", {}))))
    assert marked(both.left) == ["cancel"] and both.right.stopped
    assert "takes no further action" in macros.side_by_side(both, "a", "b")


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 60))
def test_thinning_keeps_the_mark_and_counts_what_it_drops(before, talk, after):
    def entries(tool):
        start = dialogue(*[("get", {})] * before) + (Message.of("user", "Hm"),) * talk
        return transcript_entries(start + dialogue((tool, {}), *[("get", {})] * after))

    side = side_by_side(entries("a"), entries("b"), most=12).left
    kept = [*side.shared, *side.rest]
    assert marked(side) == ["a"] and len(kept) <= 18
    assert sum(int(e.text.split()[0]) if e.kind == "gap" else 1 for e in kept) == len(entries("a"))


def test_a_long_end_state_counts_what_it_leaves_out():
    assert end_state({"a": 1, "b": 2, "c": 3}, most=1).left_out == 2
    assert end_state({}, [Compared("a", "1", "2", "differs")] * 3, most=2).left_out == 1


def test_a_cut_grid_keeps_drops_then_failures_and_counts_the_rest(run_store):
    results = made_pilot(run_store, {"a": ["PPP", "FFF", "PPP", "PPF"], "b": ["PPP", "FFF", "P.F", "PPF"]})
    grid = trial_grid(results.arms, most_rows=2, most_trials=2)
    [(_, rows)] = grid.jobs
    assert [row.scenario.id for row in rows] == ["s2", "s1"]
    assert (grid.left_out, grid.clean) == (2, 1)
    strip = rows[0].strips[1]
    assert ([cell.verdict for cell in strip.cells], strip.passes, strip.trials) == (["pass", None], 1, 2)


def test_a_curve_is_drawn_to_scale_and_thinned():
    chart = curve_chart([("none", None), ("a", score(30, 40))], do_nothing=0.5)
    [series] = chart.series
    first = series.marks[0]
    assert (series.arm, len(series.marks), chart.x_ticks[-1][1]) == (1, 12, "40")
    assert (first.y, chart.floor) == (dict(map(reversed, chart.y_ticks))["0.75"], chart.y_ticks[2][0])
    assert first.high < first.y < first.low


@given(st.floats(1e-7, 1e4))
def test_any_cost_lands_on_its_axis(cost):
    chart = cost_chart([("a", score(1, 1), cost), ("b", score(1, 1), None)])
    [series] = chart.series
    end, label = chart.x_ticks[-1]
    read = (series.marks[0].x - chart.left) / (end - chart.left) * float(label[1:].replace(",", ""))
    assert series.marks[0].x <= end and abs(read / cost - 1) < 0.01
