import errno
import html
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from runback.web.draft import BOXES, Draft
from runback_proxy.store.selection import Selection
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite
from tests.app.web.test_scenario_editing import BY_HAND, form_of
from tests.replay.suites.test_corrected_jobs import gave_up
from tests.support.web import press, running_app

CANCELLED = "expect:\n  state:\n    rentals.R2000.status: cancelled\n"


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


@pytest.fixture
def file(store, suite):
    """Of a failure, in which the agent handed off."""
    store.add([gave_up()])
    mine(store, suite, Selection())
    return next((suite / "scenarios").glob("hand-off*"))


@pytest.fixture
def opened(app, file):
    return app.get(f"/scenarios/{file.stem}")


def test_what_would_stop_a_replay_is_not_saved(app, suite, file, opened):
    before = file.read_text()
    for box, text, message in [
        ("expect", "expect:\n\n\n  forbid: [cancel_rentl]", "Line 4. expect.forbid.0: the suite has no tool"),
        ("expect", "expect:\n  state: {rental.R2000.status: x}", "Line 2. expect.state.rental.R2000.status"),
        (
            "expect",
            "expect:\n  forbid: [a,\n  state: {}\n  tell: [b]",
            "Line 2. invalid YAML: the [ that opens",
        ),
        ("customer", "customer:\n  goal: For {{who}}", "Line 2. customer.goal: nothing fills"),
        (
            "file",
            f"{before}agent: nobody\n".replace("agent: default\n", ""),
            "Not saved. its agent is nobody",
        ),
    ]:
        refused = app.post(opened.url, data={"opened": form_of(opened)["opened"], box: text})
        assert (refused.status_code, file.read_text()) == (400, before)
        assert message in text_of(refused)

    (suite / "expect.yaml").write_text("version: 2\njobs: {vip: {tell: [sir]}}")
    file.write_text(before.replace("job: hand off", "job: vip"))
    whole = form_of(app.get(opened.url, params={"file": 1}))
    assert "the suite has no such job" in text_of(app.post(opened.url, data=whole | {"file": before}))
    assert load_suite(suite).scenarios


def test_a_warning_is_shown_at_its_line_and_holds_the_page(app, file, opened):
    form = form_of(opened) | {"expect": CANCELLED.replace("status", "staus"), "reviewed": "1"}
    saved = app.post(opened.url, data=form | {"customer": "customer:\n  goal: Cancel order #W591"})
    assert saved.url.path == opened.url.path and "staus" in file.read_text()
    assert "but see the warning below" in text_of(saved)
    assert re.search(r"Line 3\. .* Did you mean rentals\.R2000\.status\?", text_of(saved))
    assert "Line 2. `#W591` is read as a comment" in text_of(saved)


def test_the_recording_of_a_corrected_failure_fails_as_intended(app, file, opened):
    before = file.read_text()
    assert "The recording would pass. It was a failure" in text_of(opened)
    checked = app.post(opened.url, data=form_of(opened) | {"expect": CANCELLED, "check": "1"})
    assert "The recording would fail, as intended" in text_of(checked) and file.read_text() == before
    assert "counts under the job cancel rental" in text_of(checked)
    following = app.post(opened.url, data=form_of(checked) | {"reviewed": "1"})
    assert "This is the next one to review" in text_of(following)
    assert file.stem in app.get("/scenarios", params={"search": "cancel rental"}).text


def test_another_files_fault_is_named_and_hides_none_of_this_ones(app, suite, file, opened):
    one, other, _ = sorted((suite / "scenarios").glob("cancel*"))
    one.write_text("version: [")
    other.write_text(other.read_text().replace("expect:\n", "expect:\n  require: [fly]\n"))
    form = form_of(opened)
    assert app.post(opened.url, data=form | {"expect": "expect: {forbid: [cancel_rentl]}"}).status_code == 400
    saved = text_of(app.post(opened.url, data=form | {"expect": CANCELLED}))
    assert "but the suite cannot be replayed yet" in saved and one.name in saved and other.name in saved


def test_edits_to_different_boxes_merge(app, file, opened):
    app.post(opened.url, data=form_of(opened) | {"customer": "customer: {goal: Theirs.}"})
    saved = app.post(opened.url, data=form_of(opened) | {"expect": CANCELLED})
    assert "Changes made on disk meanwhile were kept" in text_of(saved)
    assert "Theirs." in file.read_text() and CANCELLED in file.read_text()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sets(st.sampled_from(BOXES)), st.sets(st.sampled_from([*BOXES, "id"])), st.booleans())
def test_a_merge_loses_no_edit_unannounced(mine, theirs, is_whole):
    base = Draft.of(f"{BY_HAND}world: {{}}\n")

    def edited(keys, mark):
        return Draft(base.sections | {key: f"{key}: {mark}\n" for key in keys})

    typed = edited(mine, "mine").whole() if is_whole else Draft(edited(mine, "mine").boxes)
    merged, conflicts = edited(theirs, "theirs").merged(typed, base.version)
    assert set(conflicts) == mine & theirs
    assert merged.text == Draft(edited(theirs, "theirs").sections | {k: f"{k}: mine\n" for k in mine}).text


def test_conflict_markers_that_arrive_while_editing_are_settled_on_the_page(app, suite, file, opened):
    marked = "<<<<<<< HEAD\ntags: [ours]\n||||||| base\n=======\ntags: [theirs]\n>>>>>>> main\njob:"
    file.write_text(file.read_text().replace("job:", marked))
    refused = app.post(opened.url, data=form_of(opened) | {"expect": CANCELLED})
    assert "conflict markers" in refused.text and "Keep main" in refused.text
    kept = app.post(opened.url, data=form_of(refused) | {"keep": "second"})
    assert "<<<<<<<" in file.read_text() and "rentals.R2000.status: cancelled" in text_of(kept)
    app.post(opened.url, data=form_of(kept))
    assert [s.tags for s in load_suite(suite).scenarios if s.id == file.stem] == [["theirs"]]


def test_text_whose_box_is_gone_is_kept_beside_the_whole_file(app, file, opened):
    file.write_text("version: 2\n")
    refused = app.post(opened.url, data=form_of(opened) | {"expect": CANCELLED})
    assert (refused.status_code, form_of(refused)["file"]) == (409, "version: 2\r\n")
    assert "What you had typed expect: state: rentals.R2000.status: cancelled" in text_of(refused)


def test_a_full_disk_keeps_the_file_and_the_typed_text(app, file, opened, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = file.read_text()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full)
        refused = app.post(opened.url, data=form_of(opened) | {"expect": CANCELLED})
    assert "no space left" in refused.text and file.read_text() == before
    app.post(opened.url, data=form_of(refused))
    assert CANCELLED in file.read_text()


def test_typed_text_outlasts_a_sign_out_a_reload_and_the_server(page, store, suite, file):
    page.on("dialog", lambda dialog: dialog.accept())
    box = page.locator("#expect")

    def sign_in():
        page.get_by_label("RUNBACK_TOKEN").fill("open sesame")
        page.get_by_role("button", name="Sign in").click()

    with running_app(store.name, suite, token="open sesame") as app:
        page.goto(f"{app.url}/scenarios/{file.stem}")
        sign_in()
        box.fill(CANCELLED)
        page.context.clear_cookies()
        page.keyboard.press("Control+s")
        expect(page.locator("#trouble")).to_contain_text("signed out")
        file.write_text(file.read_text().replace("manner: brief", "manner: Curt."))
        page.reload()
        sign_in()
        expect(page.locator("#restored")).to_be_visible()
        expect(box).to_have_value(CANCELLED)
        press(page, "Control+s")
        expect(page.locator("#restored")).to_be_hidden()
        assert CANCELLED in file.read_text() and "Curt." in file.read_text()
        box.fill("expect: {}")
    page.keyboard.press("Control+s")
    expect(page.locator("#trouble")).to_be_visible()
    expect(box).to_have_value("expect: {}")


def test_the_projects_checks_and_backend_count_as_in_a_replay(store, suite, file, tmp_path):
    (tmp_path / "own.py").write_text("def never(trial):\n    return 'ours says no'\n")
    config = tmp_path / "runback.toml"
    config.write_text('[checks]\nnever = "own.py:never"\n[world]\nbackend = "http://127.0.0.1:9"\n')
    with running_app(store.name, suite, config=config) as app:
        opened = app.get(f"/scenarios/{file.stem}")
        assert "ours says no" in opened.text and "without your backend" in opened.text
        saved = app.post(
            opened.url, data=form_of(opened) | {"expect": CANCELLED.replace("rentals", "rental")}
        )
    assert saved.status_code == 200 and "the learned world has no" not in saved.text


def test_a_misspelt_value_is_not_praised_and_a_box_needs_its_key(app, opened):
    form = form_of(opened) | {"check": "1"}
    page = text_of(app.post(opened.url, data=form | {"expect": CANCELLED.replace("cancelled", "canceled")}))
    assert (
        'only to "cancelled"' in page and "a right agent may fail too" in page and "as intended" not in page
    )
    page = text_of(app.post(opened.url, data=form | {"expect": CANCELLED.removeprefix("expect:\n")}))
    assert "Line 1. Start this box with “expect:”" in page
