import pytest

import runback
from runback_proxy.errors import InputWarning, input_warnings
from runback_replay.suites.suite import load_suite

TOOLS = """\
version: 2
collections: {orders: {key: id, fields: [id, status, items]}}
tools:
  get_order: {kind: read, collection: orders, key: args.id, returns: .}
  cancel:
    {kind: write, collection: orders, key: args.id, sets: {status: cancelled, reason: "${args.reason}"}}
  move: {kind: write, collection: orders, key: args.id, sets: {address: "${args.address}"}}
  note: {kind: write, collection: orders, key: args.id, appends: {notes: "${args.note}"}}
  open_ticket: {kind: write, collection: tickets, key: args.id, creates: {id: "${args.id}", state: open}}
"""
SCENARIO = """\
version: 2
id: a
customer: {goal: Cancel K4000 and Z9911.}
world:
  state:
    orders:
      K4000: {id: K4000, status: open, items: [{price: 3}], address: {street: Quay}, tags: []}
      K5000: {id: K5000, status: open, items: [], coupon: X}
expect:
  %s
"""


@pytest.fixture
def warnings_of(tmp_path):
    for name, text in {"suite": "version: 2", "tools": TOOLS, "agents/default": "version: 2"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.yaml").write_text(text)
    (tmp_path / "scenarios").mkdir()

    def load(expect):
        (tmp_path / "scenarios" / "a.yaml").write_text(SCENARIO % expect)
        with input_warnings() as found:
            load_suite(tmp_path)
        return found

    return load


@pytest.mark.parametrize(
    ("expect", "advice"),
    [
        ("state: {orders.K4000.staus: x}", "no orders.K4000.staus. Did you mean orders.K4000.status?"),
        ("state: {orders.K400.status: x}", "no orders.K400. Did you mean orders.K4000.status?"),
        ("state: {orders.K4000.cupon: <absent>}", "Did you mean orders.K4000.coupon?"),
        ("state: {orders.K4000.address.stret: x}", "Did you mean orders.K4000.address.street?"),
        ("state: {orders.K4000.items.price: 1}", "is a list: did you mean orders.K4000.items[0].price?"),
        ("state: {orders.K4000.status.code: 1}", "The nearest path is orders.K4000.status."),
        ("state: {parcels.P1.weight: 1}", "no parcels. It has orders and tickets."),
        ("ignore: [orders.*.reson]", "Did you mean orders.*.reason?"),
        ("ignore: ['*.*.zzz']", "no *.*.zzz."),
        ("unordered: [orders.*.itms]", "Did you mean orders.*.items?"),
        ("assert: [{path: 'orders.K4000.items[-1].prise', at_most: 3}]", "orders.K4000.items[-1].price?"),
        ("assert: [{path: tickets.*.stat, exists: false}]", "Did you mean tickets.*.state?"),
    ],
)
def test_a_path_that_the_world_lacks_is_named_with_its_line_and_the_nearest(warnings_of, expect, advice):
    (warning,) = warnings_of(expect)
    assert "a.yaml, line 10: expect." in warning and warning.endswith(advice)


@pytest.mark.parametrize(
    "expect",
    [
        "state: {orders.K4000.reason: late, orders.K4000.coupon: X}",
        "state: {orders.K4000.address.postcode: N1, 'orders.K4000.notes[0].author': me}",
        "state: {'orders.K4000.items[1].price': 2, 'orders.K4000.tags[0].name': gift}",
        "state: {orders.Z9911.status: cancelled, orders.K7: <absent>}",
        "{state: {tickets.T1: {id: T1, state: open, due: 3}}, ignore: [tickets.T1.due]}",
        "{ignore: ['*', '*.*.status', orders, tickets.*], state: {writes.note: []}}",
        "assert: [{path: tickets.*.state, equals: open}, {path: orders.K8, exists: false}]",
    ],
)
def test_a_path_that_a_right_trial_may_make_is_let_be(warnings_of, expect):
    assert warnings_of(expect) == []


def test_shared_files_are_checked_too_and_python_hears_of_it(warnings_of, tmp_path):
    (tmp_path / "expect.yaml").write_text("version: 2\nall:\n  ignore:\n  - orders.*.nots")
    (tmp_path / "tools.yaml").write_text(f"{TOOLS}unordered: [orders.*.tgs]")
    shared, tools = warnings_of("{}")
    assert "expect.yaml, line 4: all.ignore.0" in shared and "orders.*.notes?" in shared
    assert "tools.yaml, line 10: unordered.0" in tools and "orders.*.tags?" in tools
    with pytest.warns(InputWarning, match="the learned world has no"):
        runback.load_suite(tmp_path)
