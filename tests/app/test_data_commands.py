import json
from pathlib import Path

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.formats.chat_lines import conversation_line
from runback_replay.formats.importing import import_files
from runback_replay.formats.labels import label_rows, read_labels
from runback_replay.formats.selection import selection_of
from tests.support.result_files import chat, tau2_results, tau_trial, write_json, write_lines


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def store(tmp_path):
    """Where the commands look by default: a and b tagged `batch`, and c with a provider's response id."""
    answered = {"version": 1, "calls": [{"id": "k", "position": 4, "response_id": "chatcmpl-9"}]}
    conversations = [
        chat(id="a", tags=["batch"]),
        chat(id="b", tags=["batch"]),
        chat(id="c", runback=answered),
    ]
    db = str(tmp_path / ".runback/runback.db")
    import_files([write_lines(tmp_path / "seed.jsonl", *conversations)], db)
    with Store.open(db) as opened:
        yield opened


def outcomes(store):
    return [conversation.outcome for conversation in store.conversations()]


def test_export_then_import_loses_nothing_and_twice_adds_nothing(cli, tmp_path):
    files = (
        write_json(tmp_path / "a.json", [tau_trial(0), tau_trial(0, 1, 0)]),
        write_json(tmp_path / "b.json", tau2_results()),
    )
    assert "Imported 3 conversations." in cli("import", *files).stdout
    cli("export", "--out", "out/all.jsonl")
    exported = tmp_path / "out/all.jsonl"
    assert import_files([*files, exported], str(tmp_path / ".runback/runback.db")).added == 0
    import_files([exported], str(tmp_path / "new.db"))
    with Store.open(str(tmp_path / "new.db")) as copy:
        assert [conversation_line(c) for c in copy.conversations()] == exported.read_text().splitlines()

    (failure,) = lines(cli("export", "--outcome", "FAIL"))
    assert (failure["task"], failure["outcome"], failure["messages"]) == (
        "0",
        "failure",
        tau_trial(0)["traj"],
    )
    assert failure["tools"][0]["function"]["name"] == "get_order"
    calls = lines(cli("export", "--calls"))
    assert all(call.keys() >= {"id", "conversation", "api", "model", "status", "error"} for call in calls)
    assert [call["usage"]["input_tokens"] for call in calls] == [1200, 1200, None, None, None, None]
    assert calls[-1]["message"] == {"role": "assistant", "content": "It has shipped."}


def test_one_bad_file_imports_nothing(cli, store, tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps([tau_trial(0)])[:-9])
    failed = cli("import", write_lines(tmp_path / "good.jsonl", chat("New")), "cut.json", code=2)
    assert "cut.json, line 1" in failed.stderr
    assert store.count() == 3


def test_a_taken_id_is_refused_and_a_grown_conversation_is_reported(store, tmp_path):
    with pytest.raises(RunbackError, match="line 2: the id 'a' belongs to"):
        import_files([write_lines(tmp_path / "x.jsonl", chat(id="z"), chat("Other", id="a"))], store.name)
    grown = chat(id="a")
    grown["messages"].append({"role": "user", "content": "Thanks"})
    assert import_files([write_lines(tmp_path / "y.jsonl", grown)], store.name).newer == 1
    assert store.count() == 3


@pytest.mark.parametrize("flags", [["--redact"], []])
def test_import_redacts_when_a_flag_or_the_configuration_asks(cli, tmp_path, flags):
    if not flags:
        (tmp_path / "runback.toml").write_text("[redact]\n")
    cli("import", write_lines(tmp_path / "c.jsonl", chat("I am shopper@post.test")), *flags)
    with Store.open(str(tmp_path / ".runback/runback.db")) as store:
        (conversation,) = store.conversations()
    assert conversation.messages[1].text.startswith("I am ")
    assert not any(b"shopper@post.test" in path.read_bytes() for path in (tmp_path / ".runback").iterdir())


@pytest.mark.parametrize("command", ["conversations", "export", "show a", "label a pass"])
def test_an_empty_store_gets_one_message(cli, tmp_path, command):
    Store.open(str(tmp_path / "empty.db"), create=True).close()
    done = cli(*command.split(), "--db", "empty.db", code=2)
    assert done.stderr.startswith("Error: The store holds no conversations")
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_conversations_are_listed_and_filtered(cli, store):
    assert [c["id"] for c in json.loads(cli("conversations", "--tag", "batch", "--json").stdout)] == [
        "b",
        "a",
    ]
    _, row, *_, footer = cli("conversations", "-n", "1").stdout.splitlines()
    assert row.split()[:6] == ["c", "unknown", "1", "1", "unknown", "unknown"]
    assert footer.startswith("The newest 1 of 3 conversations")


def test_until_a_date_includes_that_day():
    selection = selection_of(since="2026-03-01", until="2026-03-01")
    assert (selection.until - selection.since).days == 1
    with pytest.raises(RunbackError, match="--since: cannot read '01/02/2026'"):
        selection_of(since="01/02/2026")


def test_show_says_what_is_unknown_and_keeps_text_inert(cli, tmp_path):
    results = tau2_results()
    results["simulations"][0]["messages"][1]["content"] = "[red]Offline\x1b[2J"
    import_files([write_json(tmp_path / "r.json", results)], str(tmp_path / "s.db"))
    with Store.open(str(tmp_path / "s.db")) as store:
        start = store.summaries()[0].id[:6]
    shown = cli("show", start, "--db", "s.db").stdout
    for expected in (
        "tokens    2,400 in, 60 out",
        "latency   3.00 s",
        "cost      at least $0.0020 (unknown for 1 of 2 calls)",
        "customer  [red]Offline\\x1b[2J",
        "agent     → get_line(line=7)",
        "result    ← (error) Error: no such line",
    ):
        assert expected in shown


def test_labels_by_tag_id_and_response_id(cli, store, tmp_path):
    assert "Labelled 2 conversations: 2 failure." in cli("label", "batch", "Fail").stdout
    (tmp_path / "l.csv").write_text("ID;Outcome\na;pass\nb;\nchatcmpl-9;yes\n")
    assert "2 success. Skipped 1 row without an outcome." in cli("label", "l.csv").stdout
    assert outcomes(store) == ["success", "failure", "success"]


def test_a_sheet_with_problems_labels_nothing_and_names_them_all(store, tmp_path):
    sheet = tmp_path / "l.csv"
    sheet.write_text("id,outcome\na,pass\nbatch,fail\nnobody,pass\nc,maybe\n")
    with pytest.raises(RunbackError) as raised:
        label_rows(store, Path("l.csv"), read_labels(sheet))
    conflict, missing, word, _ = str(raised.value).splitlines()
    assert (
        conflict == "l.csv, line 3: 'batch' makes conversation a failure, but 'a' on line 2 makes it success"
    )
    assert missing.startswith("l.csv, line 4: no conversation")
    assert word.startswith("l.csv, line 5: 'maybe' is not an outcome")
    assert outcomes(store) == ["unknown"] * 3


@pytest.mark.parametrize("out", [".runback/runback.db", "."])
def test_export_never_replaces_the_store_or_a_folder(cli, store, out):
    refusal = cli("export", "--out", out, code=2).stderr
    assert refusal.startswith((f"Error: --out {out} is the store", f"Error: Cannot write {out}: it is not a"))
    assert store.count() == 3


def test_a_terminal_that_is_not_utf_8_gets_escapes(cli, tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"messages": [{"role": "user", "content": "Zo\\u00eb"}]}')
    cli("import", "chat.jsonl")
    assert "Zo\\xeb" in cli("conversations", env={"PYTHONIOENCODING": "ascii"}).stdout
