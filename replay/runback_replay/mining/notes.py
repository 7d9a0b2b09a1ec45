"""Notes, logs and tags: knowing such a tool by its name, and a conversation in which it is needed."""

import re
from collections.abc import Collection

from runback_proxy.messages import ToolSpec
from runback_proxy.traffic import Conversation
from runback_replay.basics.values import ids_in_text, is_id, words
from runback_replay.grading.generated import mentions
from runback_replay.mining.similar import customer_text, word_set
from runback_replay.specs.expectation import ActionPattern, Expectation
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.recorded import compared, ids_in, recorded_actions
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tool_names import kind_from_name, plain_words

_NOTE = (
    r"notes?|memo|comments?|remarks?|annotat\w+|notas?|anot\w+|comentarios?|observac\w+|notiz(en)?|notieren"
    r"|vermerk\w*|kommentar|commentaires?|remarques?|annot\w+|commento|notitie|opmerking"
)
_TAG = r"tags?|etiquet\w+|schlagwort|etichett\w+"
_LOG = r"logs?|audit|disposition|protokoll\w*|journal|bitacora"
_WORD = re.compile(f"{_NOTE}|{_TAG}|{_LOG}")
# What a note may be attached to, or be about, without being a job of its own.
_NEUTRAL = frozenset(
    """a account activity an call case chat client contact conversation crm customer de entry event for
    interaction internal interna interne interno intent issue on order outcome private reason record session
    summary the ticket to topic user cliente cuenta kunde kunden konto""".split()
)
_UNDOES = frozenset("delete remove clear edit update send post publish reply".split())
_DESCRIBED = re.compile(
    rf"(\w+ ){{1,2}}((an?|una?|uma|une|eine?n?) )?(\w+ )?({_NOTE})\b|.*\bintern\w* ({_NOTE}|{_LOG})\b"
)
_ASKS_FOR_A_NOTE = re.compile(
    rf"\b(?<!please )(?<!kindly )({_NOTE})\b(?! that)|\bnoted (on|in)\b"
    r"|\b(note|write|put|jot) (\w+ ){0,2}down\b"
    r"|\b(on|in|to) (my|the) (file|record)\b|\bfor the record\b"
    r"|\b(apunt\w+|notier\w+|festhalten|notez|noter)\b"
)
_ASKS_FOR_A_TAG = re.compile(
    r"\b(tag|label|flag|mark) (it|this|that|my|me|the|as)\b|\b(add|the) (\w+ )?tag\b"
)


def is_annotation(spec: ToolSpec) -> bool:
    """Whether it is named or described as adding a note, a tag or a log entry. `log_complaint` is not."""
    parts = words(spec.name)
    if not _UNDOES.isdisjoint(parts):
        return False
    nouns = [part for part in parts if not kind_from_name(part) or _WORD.fullmatch(part)]
    if nouns and _WORD.fullmatch(nouns[-1]):
        return True
    if any(map(_WORD.fullmatch, nouns)) and not subject_of(spec):
        return True
    opening = " ".join(plain_words((spec.description or "").partition(".")[0]))
    return not (kind_from_name(spec.name) and subject_of(spec)) and _DESCRIBED.match(opening) is not None


def names_what_it_adds(tool: str, field: str) -> bool:
    """Whether a record's field holds what the tool adds, as `tags` does for `add_tag`."""
    nouns = {word.removesuffix("s") for word in words(tool) if _WORD.fullmatch(word)}
    return any(word.removesuffix("s") in nouns for word in words(field)[-1:])


def subject_of(spec: ToolSpec) -> list[str]:
    """The words of the name that a customer would use in asking for it: `gift` in `add_gift_note`."""
    parts = (part for part in words(spec.name) if part not in _NEUTRAL and part.isalpha())
    return [part for part in parts if not kind_from_name(part) and not _WORD.fullmatch(part)]


def asks_for(tool: str, asked_by: Collection[str], text: str, said: frozenset[str]) -> bool:
    """`text` is what the customer said, and `said` its words."""
    asking = _ASKS_FOR_A_TAG if re.search(rf"\b({_TAG})\b", " ".join(words(tool))) else _ASKS_FOR_A_NOTE
    if any((own := word_set(phrase)) and own <= said for phrase in asked_by):
        return True
    return asking.search(" ".join(plain_words(text))) is not None


def needed(rules: Rules, conversation: Conversation) -> dict[str, str]:
    """The optional writes that this conversation made and could not do without, and why."""
    if not any(rules.tool(action.call.name).optional for action in conversation.actions):
        return {}
    done = dict.fromkeys(a.tool for a in recorded_actions(conversation, rules) if not a.refused)
    text = customer_text(conversation)
    found = {}
    for name in (name for name in done if rules.tool(name).optional):
        tool = rules.tools[name]
        if asks_for(name, tool.asked_by, text, word_set(text)):
            found[name] = "the customer's words call for it"
        elif other := next((other for other in tool.needed_with if other in done), None):
            found[name] = f"successes make it whenever they call {other}"
    return found


class NeededNotes:
    """The refiner that demands an optional write again, in a scenario that cannot do without it."""

    def __init__(self, backend: LearnedBackend) -> None:
        self._rules = backend.rules

    def observe(self, conversation: Conversation, job: str) -> None:
        """What the traffic shows is in tools.yaml by now, where a person may have changed it."""

    def refine(self, conversation: Conversation, job: str, expect: Expectation) -> Expectation:
        found = needed(self._rules, conversation)
        if not found:
            return expect
        text, actions = customer_text(conversation), recorded_actions(conversation, self._rules)
        # An id that a write made up may be another in a trial.
        known, made = set(ids_in_text(text)), set[str]()
        for action in actions:
            known.update(ids_in(action.arguments) - made)
            new = set(ids_in_text(action.content[:2000])) - known - made
            (made if self._rules.kind(action.tool) == "write" else known).update(new)
        require = list(expect.require)
        for action in (action for action in actions if action.tool in found and not action.refused):
            given = compared(self._rules.tools[action.tool], action.arguments).items()
            kept = {
                name: value
                for name, value in given
                if (str(value) not in made if is_id(value, name) else mentions(text, value))
            }
            pattern = ActionPattern(tool=action.tool, arguments=kept)
            require += [] if pattern in require else [pattern]
        why = "; ".join(f"{name} is optional elsewhere, but {reason}" for name, reason in found.items())
        why = "; ".join(filter(None, [expect.why.get("require"), why]))
        return expect.model_copy(update={"require": require, "why": expect.why | {"require": why}})
