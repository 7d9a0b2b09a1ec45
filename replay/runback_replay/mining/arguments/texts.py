"""Text in a write: what the customer dictated, what the agent worded, and the facts that it must carry."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from runback_proxy.jsontext import Json
from runback_replay.basics.values import UNSPACED, is_id, is_number, leaves, names_an_id, words
from runback_replay.grading.arguments import LINK, holds
from runback_replay.grading.dictation import Quotation, first_words, has_words, quotations, words_in
from runback_replay.mining.arguments.sources import SourcedWrite, shown_by
from runback_replay.worlds.learned.recorded import Recorded

_SENDING = frozenset("send reply forward email mail sms message notify post".split())
_TITLES = frozenset("title headline heading label topic caption".split())
# An agent may abbreviate or translate these, and they are still the customer's.
_PLACES = frozenset("address street line city state region country location origin destination".split())
# Words with which customers lead up to what they want written, as against what they only quote.
_DICTATING = frozenset(
    """saying say write put word worded titled entitled called named title subject reply note text body tell
    message mensaje nachricht schreiben schreibe schreib betreff titel notiz écrire écrivez objet titre
    escribe escriba diciendo diga asunto título""".split()
)
_REPORTING = frozenset("error says said shows showed get got getting see saw fehler erreur".split())
_MONEY = frozenset("amount total price fee cost balance refund refunded credit due charge cents".split())
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_CODE = re.compile(r"(?<![\w-])(?=[\w-]{0,60}\d)[A-Za-z0-9][\w-]{3,60}(?<!-)", re.ASCII)
_NOT_A_CODE = re.compile(r"\d{4}-\d\d.*|\d{1,4}(-\d{1,4})?|\d+-?[a-z]+", re.IGNORECASE)
_PRICE = re.compile(r"[$€£¥] ?(\d[\d,]*(?:\.\d\d)?)(?![.,]?\d)|(?<![\d.,])(\d+(?:[.,]\d\d)?) ?(?:€|EUR|USD)")
# A text with more facts than this is a recap, which another agent may make shorter.
_MOST_FACTS = 4
_ENOUGH = 5


def is_sent(write: SourcedWrite) -> bool:
    """Whether the text is what the write delivers to somebody. A payment's reference is not."""
    moves_money = any(_MONEY & set(words(name)) for name in write.action.arguments)
    return not _SENDING.isdisjoint(words(write.action.tool)) and not moves_money


def dictation(write: SourcedWrite, name: str, text: str) -> Quotation | None:
    """The longest passage of the text that the customer asked to have written."""

    def was_asked_for(quotation: Quotation) -> bool:
        if not _REPORTING.isdisjoint(quotation.lead[-3:]):
            return False
        cued = not (_DICTATING | set(words(name))).isdisjoint(quotation.lead)
        if quotation.whole:
            return cued or (is_sent(write) and (quotation.in_quotes or len(words_in(quotation.text)) > 3))
        close = not _DICTATING.isdisjoint(quotation.lead[-3:])
        return close and quotation.in_quotes and len(words_in(quotation.text)) >= 2

    own = set(words_in(text))
    said = [message for message, first in write.said.each(_with_first_words) if not own.isdisjoint(first)]
    found = filter(was_asked_for, quotations(text, said))
    return max(found, key=lambda quotation: (quotation.whole, len(quotation.text)), default=None)


def _with_first_words(message: str) -> list[tuple[str, set[str]]]:
    return [(message, first_words(message))]


def _is_open(write: SourcedWrite, name: str, text: str) -> bool:
    """Whether the argument takes any text, as against an id or one of the backend's own terms."""
    closed = "enum" in write.schemas.get(name, {}) or names_an_id(name) or text in write.documentation
    return not closed and (_is_phrase(text) or not is_id(text, name)) and any(map(str.isalpha, text))


def is_customers_wording(write: SourcedWrite, name: str, text: str) -> bool:
    """Whether a compared argument holds the customer's words, whose case and spacing are then incidental."""
    if not _is_open(write, name, text) or (len(text.split()) < 2 and text in write.said.text):
        return False
    # A generic update names its field in another argument.
    names = [name, *(value for value in write.action.arguments.values() if isinstance(value, str))]
    is_title = any(not (_TITLES | {"name"}).isdisjoint(words(each)[-1:]) for each in names if " " not in each)
    if not is_title and (len(text.split()) < 2 or text in map(itemgetter(1), write.shown)):
        return False
    return write.said.has_words(text) or dictation(write, name, text) is not None


def _is_phrase(text: str) -> bool:
    """Several words, as against a term such as `no_longer_needed`."""
    is_spaced = " " in text.strip() or re.search(f"[{UNSPACED}]{{4}}", text) is not None
    return is_spaced and sum(word.isalpha() for word in words_in(text)) >= 2


def _is_composed(write: SourcedWrite, name: str, text: str) -> bool:
    if not _is_phrase(text) or not _is_open(write, name, text) or write.prompt.has_words(text):
        return False
    return not write.was_supplied(text) and dictation(write, name, text) is None


class Fact(NamedTuple):
    """A link, id, amount or address, and where the agent could have had it from: a field, or the customer."""

    kind: str
    source: str
    value: str | int | float


def _in_text(text: str, source: str) -> Iterator[Fact]:
    yield from (Fact("link", source, link) for link in LINK.findall(text))
    text = LINK.sub(" ", text)
    yield from (Fact("address", source, address) for address in _EMAIL.findall(text))
    for code in _CODE.findall(_EMAIL.sub(" ", text)):
        if not _NOT_A_CODE.fullmatch(code):
            # A customer gives several kinds of id, which only their shapes tell apart.
            yield Fact("id", f"{source} ({re.sub(r'[0-9]+', '#', code)[:4]})", code)
    for dollars, euros in _PRICE.findall(text):
        amount = float(dollars.replace(",", "") or euros.replace(",", "."))
        yield Fact("amount", source, int(amount) if amount.is_integer() else amount)


def _available(write: SourcedWrite) -> set[tuple[str, Fact]]:
    """Each with its letters and digits alone."""
    return {*write.said.each(_said), *write.prompt.each(_prompted), *write.earlier.each(_shown)}


def _spelled(facts: Iterable[Fact]) -> list[tuple[str, Fact]]:
    return [("".join(words_in(str(fact.value))).strip("0"), fact) for fact in facts]


def _said(message: str) -> list[tuple[str, Fact]]:
    return _spelled(_in_text(message, "the customer"))


def _prompted(prompt: str) -> list[tuple[str, Fact]]:
    return _spelled(fact for fact in _in_text(prompt, "the prompt") if fact.kind == "link")


def _shown(action: Recorded) -> list[tuple[str, Fact]]:
    return _spelled(_in_result(action))


def _in_result(action: Recorded) -> Iterator[Fact]:
    for name, leaf in shown_by(action):
        parts = words(name)
        if is_number(leaf) and leaf and not _MONEY.isdisjoint(parts):
            yield Fact("amount", name, leaf)
            if isinstance(leaf, int) and leaf >= 100:
                yield Fact("amount", f"{name} (in hundredths)", leaf / 100)
        elif isinstance(leaf, int) and is_id(leaf, name) and leaf >= 1000:
            yield Fact("id", name, str(leaf))
        elif isinstance(leaf, str):
            is_street = 3 <= len(leaf.split()) <= 14 and any(map(str.isdigit, leaf))
            if is_street and re.search("address|street|location", name, re.IGNORECASE):
                yield Fact("address", name, leaf)
            else:
                yield from _in_text(leaf, name)


def _carried(facts: set[tuple[str, Fact]], text: str) -> set[Fact]:
    # Results can hold thousands of values, and nearly all are ruled out by their letters and digits alone.
    plain = "".join(words_in(text))
    likely = [fact for spelled, fact in facts if spelled in plain]
    return {
        fact for fact in likely if holds(text if fact.kind == "link" else LINK.sub(" ", text), fact.value)
    }


class Texts:
    """What the successes of each job show about the text in each tool's calls."""

    def __init__(self) -> None:
        self._could: Counter[tuple[str, str, str, str]] = Counter()
        self._did: Counter[tuple[str, str, str, str]] = Counter()
        self._given: Counter[tuple[str, str]] = Counter()
        self._composed: Counter[tuple[str, str]] = Counter()
        # The distinct texts that had words of the agent's own in them.
        self._wordings: dict[tuple[str, str], set[int]] = {}

    def observe(self, write: SourcedWrite, job: str) -> None:
        tool = write.action.tool
        texts = {name: value for name, value in write.action.arguments.items() if isinstance(value, str)}
        for name, text in texts.items():
            self._given[tool, name] += bool(text)
            if name not in write.tool.free_text and _is_composed(write, name, text):
                self._composed[tool, name] += 1
                sources = (write.said, write.earlier, write.prompt)
                own = sum(not any(each.has_word(word) for each in sources) for word in words_in(text))
                if 3 * own >= len(words_in(text)):
                    self._wordings.setdefault((tool, name), set()).add(hash(text))
        if prose := "\n".join(t for n, t in texts.items() if n in write.tool.free_text or _is_phrase(t)):
            facts = _available(write)
            self._could.update({(job, tool, fact.kind, fact.source) for _, fact in facts})
            self._did.update({(job, tool, fact.kind, fact.source) for fact in _carried(facts, prose)})

    def is_agents_wording(self, write: SourcedWrite, name: str, text: str) -> bool:
        """Whether a short text, such as a title, is one that the agent made up and could word otherwise.

        An empty one is, if agents make up such texts and nobody spoke of this one.
        """
        key, last = (write.action.tool, name), words(name)[-1:]
        if not _PLACES.isdisjoint(words(name)) and last != ["reason"] and _TITLES.isdisjoint(last):
            return False
        distinct, given = len(self._wordings.get(key, ())), self._given[key]
        # A reason that no schema, prompt or result lists is not one of a fixed few.
        usual = (distinct >= _ENOUGH and 2 * distinct > given) or (
            last == ["reason"] and 2 * self._composed[key] > given
        )
        if not text:
            return usual and not write.said.has_words(name)
        return (usual or not _TITLES.isdisjoint(last)) and _is_composed(write, name, text)

    def facts(self, write: SourcedWrite, job: str, text: str, compared: Json) -> dict[Fact, str]:
        """The facts in the text that such texts nearly always carry, each with the count that shows it.

        `compared` are the call's other arguments. What is among them is demanded already.
        """
        found: dict[object, tuple[Fact, str]] = {}
        given = [str(leaf).casefold() for _, leaf in leaves(compared)]
        for fact in sorted(_carried(_available(write), text), key=repr):
            key = (job, write.action.tool, fact.kind, fact.source)
            did, could = self._did[key], self._could[key]
            if fact.kind == "link" or is_sent(write):
                usual = did >= 0.8 * could
            else:
                usual = (
                    could >= (3 if fact.source.startswith("the customer") else _ENOUGH) and did >= 0.9 * could
                )
            if usual and not any(holds(each, fact.value) for each in given):
                found.setdefault(fact.value, (fact, f"{did} of {could}"))
        links = {fact: count for fact, count in found.values() if fact.kind == "link"}
        others = {
            fact: count
            for fact, count in found.values()
            if not any(has_words(str(link.value), str(fact.value)) for link in links)
        }
        return links | others if len(others) <= _MOST_FACTS else links
