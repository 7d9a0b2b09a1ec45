"""What a tool's name and description suggest. They are the last resort, after the evidence of the traffic."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.values import same, words
from runback_replay.basics.verdict import Kind
from runback_replay.grading.people import names_a_person

_VERBS: dict[Kind, str] = {
    "read": "get list find search fetch read check lookup look query show view describe retrieve track "
    "verify validate count browse inspect quote estimate preview simulate download recommend suggest "
    "compare can is has",
    "write": "create add update set modify change edit cancel delete remove book reserve send issue refund "
    "return exchange apply submit place pay charge transfer move close open reopen toggle enable "
    "disable reset suspend resume renew upgrade downgrade schedule reschedule assign approve "
    "reject confirm mark save post put make register activate deactivate block unblock freeze "
    "unfreeze lock unlock redeem grant revoke write log record file extend waive process replace "
    "append insert store attach tag upload rename archive restore invite share forward reply notify resend "
    "subscribe unsubscribe enroll withdraw deposit purchase buy sell pause terminate void accept decline "
    "join resolve merge clear reboot restart stop upsert patch initiate checkout opt",
    "compute": "calculate calc calculator compute evaluate convert",
    "echo": "think reflect echo noop scratchpad",
}
ADDING = frozenset("add create invite join register subscribe enroll".split())
REMOVING = frozenset("delete remove trash erase destroy".split())
UPDATING = frozenset("update set edit modify change rename reschedule".split())
_KIND_OF_VERB = {verb: kind for kind, verbs in _VERBS.items() for verb in verbs.split()}
# Spanish, Portuguese, Italian, French, German and Dutch, without accents: stems, then the endings of a verb.
_FOREIGN_VERBS: dict[Kind, re.Pattern[str]] = {
    "read": re.compile(
        r"(obten|obtien|obt|otten|ottien|busc|consult|list|verific|verifi|comprob|comprueb|mostr|muestr|cerc"
        r"|recuper|devuelv|retorn|restituisc|procur|pesquis|cherch|recherch|affich|renvoi|trouv|trov|rastre)"
        r"(ar|er|ir|are|ere|a|e|i|em)|ver|leer|ler|lire|(such|pruf|pruef|zeig|anzeig|abruf|abfrag|hol|find"
        r"|liefer|auflist|ruf)(en|e|t)|zoek(en|t)?|ophalen|opvragen|haalt?|bekijk(en)?|toon[t]?"
    ),
    "write": re.compile(
        r"(cre|cri|agreg|anad|adicion|aggiung|ajout|actualiz|atualiz|aggiorn|modific|modifi|cambi|alter|chang"
        r"|cancel|cancell|anul|annul|annull|elimin|borr|exclu|remov|supprim|reserv|prenot|envi|envoy|envoi"
        r"|invi|reembols|rimbors|rembours|pag|pay|registr|enregistr|guard|salv|activ|desactiv|bloque|bloqu"
        r"|renov|renouvel|abr|ouvr|cerr|cierr|ferm|fech|emit|agend|resili)(ar|er|ir|are|ere|a|e|i)|mettre"
        r"|(erstell|anleg|hinzufug|hinzufueg|aktualisier|ander|aender|stornier|losch|loesch|buch|umbuch|send"
        r"|reservier|erstatt|kundig|kuendig|speicher|sperr|entsperr|uberweis|ueberweis|verlanger|verlaenger"
        r"|aktivier|deaktivier)(en|n|e|t|et)|aanmaken|toevoegen|wijzig(en|t)?|annuleren|annuleert?"
        r"|verwijder(en|t)?|boek(en|t)|verstuurt?|versturen|bijwerken|opzeggen"
    ),
}
_INFINITIVE = re.compile(r"\w+([aei]r|[ae]re|[er]n)")
_NOT_VERBS = frozenset("active activa agenda andere anderen fecha hole page pager payer reserva".split())
# Scripts that are written without spaces, or whose verbs are known by their start.
_VERBS_IN_TEXT: dict[Kind, re.Pattern[str]] = {
    "read": re.compile(
        "查询|查詢|获取|獲取|搜索|查找|查看|取得|検索|照会|조회|검색|получ|найти|поиск|возвраща"
    ),
    "write": re.compile(
        "创建|建立|添加|修改|更新|取消|删除|刪除|发送|预订|退款|作成|追加|変更|削除|送信|登録|キャンセル|返金"
        "|생성|추가|변경|취소|삭제|전송|созда|добав|измен|обнов|отмен|удал|отправ"
    ),
}
# These verbs are nouns too, as in `refund_status`, `return_policy` and `book_search`.
_NOUNS = frozenset(
    "refund return exchange transfer charge book schedule record file log issue store purchase deposit "
    "upgrade tag post process open checkout".split()
)
_FACTS = frozenset(
    "status policy policies history details info information options eligibility list lookup search "
    "quote estimate preview availability hours locator finder calculator contents".split()
)
# A name that opens like a read, as in `check_in` and `get_or_create_cart`.
_WRITES_AFTER_ALL = re.compile(r"check (in|out)\b(?! (time|date|status|info))|\w+ (and|or) (?P<verb>\w+)")
_STAFF = frozenset(["agent", "agents", "operator", "supervisor", "representative", "staff"])
_PASSING = frozenset(
    "transfer connect route forward request call talk speak hand transferir transferer trasferisci derivar "
    "pasar passer encaminhar weiterleiten verbinden ubergeben uebergeben doorverbinden".split()
)
_HANDING_OFF = re.compile("handoff|handover|escalate|escalar|escalader|eskalieren")
_ROUTE = re.compile(r"transfer back to .+|(transfer|hand ?off|route|delegate) to .+ (agent|assistant|bot)")


def is_answer_tool(name: str) -> bool:
    """Whether frameworks give this name to the tool through which a model gives structured output."""
    return (
        re.match(r"final (result|answer|output|response)|structured output", " ".join(words(name)))
        is not None
    )


def is_preview(marks: Mapping[str, Sequence[Json]], arguments: JsonObject) -> bool:
    """Whether an argument has one of the values that `marks` lists for it."""
    return any(same(arguments.get(name), value) for name, values in marks.items() for value in values)


@lru_cache(maxsize=4096)
def kind_from_name(name: str) -> Kind | None:
    parts = words(name)
    to_a_person = names_a_person(" ".join(parts))
    if _ROUTE.fullmatch(" ".join(parts)) and (parts[1] == "back" or not to_a_person):
        return "routing"
    verb = next((part for part in parts if part in _KIND_OF_VERB), "")
    kind = _KIND_OF_VERB.get(verb) or _foreign([*parts[:1], *filter(_INFINITIVE.fullmatch, parts)])
    if verb in _NOUNS and parts[-1] in _FACTS:
        return "read"
    if (kind is None and parts and _is_write_again(parts[0])) or _writes_after_all(" ".join(parts)):
        return "write"
    passes_on = (to_a_person or not _STAFF.isdisjoint(parts)) and not _PASSING.isdisjoint(parts)
    if kind != "read" and (passes_on or _HANDING_OFF.search("".join(parts))):
        return "handoff"
    return kind


def _is_write_again(word: str) -> bool:
    """As `reactivate` and `unassign` are."""
    return word.startswith(("re", "un")) and _KIND_OF_VERB.get(word[2:]) == "write"


def _writes_after_all(name: str) -> bool:
    found = _WRITES_AFTER_ALL.match(name)
    return found is not None and (not found["verb"] or _KIND_OF_VERB.get(found["verb"]) == "write")


def is_also_a_noun(verb: str) -> bool:
    return verb in _NOUNS


def _foreign(parts: Sequence[str]) -> Kind | None:
    """Reads come first, since in `reserva_consultar` the noun is spelled like a verb."""
    verbs = [part for part in parts if part not in _NOT_VERBS]
    return next((kind for kind, verb in _FOREIGN_VERBS.items() if any(map(verb.fullmatch, verbs))), None)


def plain_words(text: str) -> list[str]:
    """The words of a text, in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W\d_]+", re.sub("[\u0300-\u036f]", "", letters))


def kind_from_description(description: str) -> Kind | None:
    """By the verb that opens it, as in "Cancels an order" or "Use this tool to look up a bill"."""
    opening = re.split(r"[.。\n]", description.strip(), maxsplit=1)[0][:200].casefold()
    if re.search(r"\bread[- ]only\b|\bno side.effects\b|\bchanges nothing\b", description, re.IGNORECASE):
        return "read"
    opening = re.sub(r"^((use|call|allows?|a tool|tool)\b.{0,30}?\bto|this (tool|function)) ", "", opening)
    first = next(iter(plain_words(opening)), "")
    if first == "return":
        # "Return the balance" or "Return the items"?
        return None
    if first in ("returns", "gives", "provides", "tells", "loads", "displays", "what", "how"):
        return "read"
    for verb in (first, first.removesuffix("s"), first.removesuffix("es"), re.sub("ies$", "y", first)):
        if _KIND_OF_VERB.get(verb) in ("read", "write"):
            return _KIND_OF_VERB[verb]
    found = [(m.start(), kind) for kind, verb in _VERBS_IN_TEXT.items() if (m := verb.search(opening))]
    # German and Dutch may put the verb last.
    return _foreign([first]) or (min(found)[1] if found else _foreign(_infinitive(plain_words(opening))))


def _infinitive(sentence: Sequence[str]) -> list[str]:
    return [word for word in sentence[-1:] if word.endswith("n")]
