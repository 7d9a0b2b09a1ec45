"""Which guesses of the learned world are as good as the backend's answer, and so excuse nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from runback_proxy.jsontext import Json
from runback_replay.basics.values import is_shallow, same
from runback_replay.basics.verdict import Step
from runback_replay.worlds.learned.history import History
from runback_replay.worlds.learned.recorded import Recorded, call_key
from runback_replay.worlds.learned.rules import Rules, ToolRules
from runback_replay.worlds.learned.search.filters import is_unset
from runback_replay.worlds.learned.search.pages import Listings, page_of
from runback_replay.worlds.learned.search_rules import REMEMBERED


def vouched(rules: Rules, history: History, steps: Sequence[Step]) -> list[Step]:
    """A guess is no excuse if the recorded agent had that very answer, unless it shows a write to come.

    Nor is a selection from all that a tool is known to hold, if the recorded agent used that tool. It may
    lack records that the traffic never showed, but none that the recorded agent needed.
    """
    done: set[str] = set()
    found = []
    for step in steps:
        call = call_key(step.tool, step.arguments) if is_shallow(step.arguments) else ""
        told = step.source == "guessed" and any(
            entry.action.content == step.content
            and not entry.pristine
            and all(w.call in done or w.address not in (None, entry.address) for w in entry.writes_done)
            for entry in history.by_call.get(call, ())
        )
        selected = step.source == "guessed" and _selects(rules.tool(step.tool), step, history)
        found.append(replace(step, source="recorded") if selected or (told and not step.refused) else step)
        done.add(call)
    return found


def _selects(tool: ToolRules, step: Step, history: History) -> bool:
    """Whether the rules, or a recorded call with the same value, say which records each argument asks for."""
    recorded = [entry.action for entry in history.by_tool.get(step.tool, ())]
    if not recorded or (search := tool.search) is None:
        return bool(recorded and tool.several) and not step.refused
    # Where a list is known to go on, its count and its later pages may be what the agent needed.
    pages = filter(None, (page_of(search, action, tool.defaults) for action in recorded))
    own = page_of(
        search, Recorded(step.tool, step.arguments, step.content, False, tool.result), tool.defaults
    )
    lists = Listings(search, ((page, True) for page in pages)).by_name.values()
    if any(each.goes_on for each in lists) or (own and not own.is_first and not own.rows):
        return False

    def is_understood(name: str, value: Json) -> bool:
        rule = search.filters.get(name)
        if rule and rule.test in REMEMBERED:
            return any(same(value, action.arguments.get(name)) for action in recorded)
        return name in (*search.paging.arguments, *search.sorts) or bool(rule and not rule.guess)

    return all(is_unset(value) or is_understood(name, value) for name, value in step.arguments.items())
