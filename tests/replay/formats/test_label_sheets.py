import pytest

from runback_proxy.errors import RunbackError
from runback_replay.formats.labels import parse_outcome, read_labels


@pytest.mark.parametrize(
    "content",
    [
        "conversation,outcome\ncafé,success\nb,failure\n".encode(),
        "\ufeffConversation ID;Outcome;Notes\r\ncafé;PASS;fine, really\r\n;;\r\nb;Fail;\r\n".encode(),
        "Label\tTag\nyes\tcafé\nno\tb".encode("utf-16"),
        "sep=;\nReview, March;\n\n response_id ; RESULT \ncafé ; TRUE\nb;FALSE\n".encode("cp1252"),
        'id,notes,outcome\n"café","two\nlines",1\nid,notes,outcome\nb,,0\n'.encode(),
        "café,passed\nb,failed\n".encode(),
        "conversation,tag,outcome\ncafé,x,ok\n,b,bad\n".encode(),
    ],
)
def test_sheets_read_the_same_however_they_were_saved(tmp_path, content):
    (tmp_path / "l.csv").write_bytes(content)
    rows = read_labels(tmp_path / "l.csv")
    assert [(row.key, parse_outcome(row.outcome)) for row in rows] == [("café", "success"), ("b", "failure")]


def test_line_numbers_count_titles_blanks_and_wrapped_cells(tmp_path):
    (tmp_path / "l.csv").write_text('March\n\nid,outcome,notes\na,pass,"x\ny"\nb,fail\n')
    assert [row.line for row in read_labels(tmp_path / "l.csv")] == [4, 6]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n", "empty"),
        (b"who,what\na,b\n", "cannot find the columns"),
        (b"PK\x03\x04\x00\x00", "Save the sheet as CSV"),
        (b'id,outcome,notes\na,pass,"open\nb,fail,\n', "line 2: a quote is never closed"),
        (b"id,outcome,Outcome\na,pass,fail\n", "two columns"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(tmp_path, content, complaint):
    (tmp_path / "l.csv").write_bytes(content)
    with pytest.raises(RunbackError, match=complaint):
        read_labels(tmp_path / "l.csv")
