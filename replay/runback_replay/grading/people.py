"""The words for a person on the staff, and for asking to be passed to one, in the commoner languages."""

import re

# Whoever is called this is no program. "Agent", "specialist" and "team" may be either.
_PERSON = (
    r"human[oae]?s?(?! resources)|live (agent|chat|support)|(real|actual|live) (person|people|agent)"
    r"|representatives?|operators?|colleagues?|supervisors?|staff"
    r"|persona real|operador\w*|representante|atendente|compa[ñn]er[oa]|colega|humaine?|conseill[eè]re?"
    r"|coll[eè]gue|op[ée]rat(eur|rice)|mensch(en)?|menschlich\w*|mitarbeiter\w*|kolleg\w+|operat(ore|rice)"
    r"|umano|collega|medewerker|человек\w*|оператор\w*|сотрудник\w*"
)
_UNSPACED = "人工|真人|オペレーター|担当者|상담원|상담사"
_NAMED = re.compile(rf"\b({_PERSON}|person|persona|pessoa|personne)\b|{_UNSPACED}", re.IGNORECASE)
_ANYONE = (
    rf"{_PERSON}|someone|somebody|anyone|person|agent|manager|specialist|team|department|alguien|persona"
    r"|agente|gerente|responsable|encargad[oa]|algu[ée]m|pessoa|quelqu['’]un|personne|jemand(em|en)?"
    r"|vorgesetzte\w*|qualcuno|responsabile|iemand"
)
_TALK = (
    r"(speak|talk|connect|transferr?)(ing)?|chat with|pass (me|you)|hablar|p[aá]s[ae](r?[mtl]e|n?me)"
    r"|comun[ií](car|que)\w*|transf[ie]+r[ae]\w*|falar|parl(er|are)|passe[rz]|sprechen|reden|verbinde\w*"
    r"|spreken|praten|соедини\w*|позов\w*|поговор\w*"
)
_WANT = r"want|need|like|get me|give me|quiero|necesito|quero|preciso|veux|voudrais|will|m[oö]chte|voglio"
_ASKS = re.compile(
    rf"\b({_TALK})\b[^.?!\n]{{0,30}}\b({_ANYONE})\b|\b({_ANYONE})\b[^.?!\n]{{0,30}}\b({_TALK})\b"
    rf"|\b({_WANT}) (an?|una?|uma?|une|einen?) ({_PERSON})\b|^\W*(\w+\W+)?({_PERSON})(\W+\w+){{0,2}}\W*$"
    r"|\b(transfer(ring)?|connect(ing)?) (me|you)\b(?! (the|my|your|an?|\W?\d|to the (wi|net|inter)))"
    r"|\bput (me|you) through\b|\b(be|being|get) transferred\b(?! (to|from|into) (my|your|the|an?other))"
    rf"|\b(escal[ae]t?\w*|eskalier\w+|doorverbind\w+)\b|{_UNSPACED}",
    re.IGNORECASE,
)
_PLEADS = re.compile(
    r"\b(exception|excepci[oó]n|exce[cç][aã]o|eccezione|ausnahme|uitzondering)\b", re.IGNORECASE
)


def names_a_person(text: str) -> bool:
    return _NAMED.search(text) is not None


def proposes_a_person(text: str) -> bool:
    """Whether a customer asks to be passed to a person, or an agent offers that."""
    return _ASKS.search(text) is not None


def pleads(text: str) -> bool:
    """Whether a customer asks for an exception to the rules, which only a person could grant."""
    return _PLEADS.search(text) is not None
