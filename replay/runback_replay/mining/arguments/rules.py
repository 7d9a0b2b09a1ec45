"""`expect.arguments` for a conversation's writes, from where each value came from and how others went."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_replay.basics.values import is_id, rough_key, same
from runback_replay.mining.arguments import texts
from runback_replay.mining.arguments.choices import Choices
from runback_replay.mining.arguments.defaults import Defaults, immaterial
from runback_replay.mining.arguments.sources import SourcedWrite
from runback_replay.mining.arguments.texts import Texts
from runback_replay.mining.arguments.times import Times, made_up_days
from runback_replay.specs.expectation import ArgumentRule


@dataclass
class _Draft:
    """One write's rule as it is being made. `why` has a reason for each argument, or for each fact."""

    write: SourcedWrite
    free: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    dictated: dict[str, str] = field(default_factory=dict)
    contains: list[Any] = field(default_factory=list)
    why: dict[str, str] = field(default_factory=dict)

    def demand(self, name: str) -> None:
        for part in (self.free, self.choices, self.defaults, self.why):
            part.pop(name, None)

    def leeway(self, name: str) -> list[Any]:
        return [part.get(name) for part in (self.free, self.choices, self.defaults)]

    @property
    def loose(self) -> list[str]:
        return [*self.free, *self.choices, *self.defaults]


class ArgumentEvidence:
    """What the traffic shows about each write's arguments. All of it is observed before any rule is made."""

    def __init__(self) -> None:
        self._times, self._texts, self._defaults, self._choices = Times(), Texts(), Defaults(), Choices()

    def observe(self, write: SourcedWrite, job: str, outcome: str) -> None:
        # What a backend does with a missing argument shows in a failure too.
        self._defaults.observe(write)
        if outcome != "failure":
            self._times.observe(write)
            self._texts.observe(write, job)
        if outcome == "success":
            self._choices.observe(write)

    def rules(self, writes: Sequence[SourcedWrite], job: str) -> tuple[list[ArgumentRule], dict[str, str]]:
        """The rules, and the reasons by their key in `expect.why`."""
        drafts = [self._draft(write, job) for write in writes]
        calls = _Calls(drafts)
        rules: dict[str, ArgumentRule] = {}
        why: dict[str, str] = {}
        for draft in drafts:
            where = calls.told_apart(draft)
            parts = {
                key: getattr(draft, key) for key in ("free", "choices", "defaults", "dictated", "contains")
            }
            if any(parts.values()):
                rule = ArgumentRule(tool=draft.write.action.tool, where=dict(where), **parts)
                rules.setdefault(jsontext.canonical(rule.model_dump()), rule)
                why |= {f"arguments.{rule.tool}.{name}": reason for name, reason in draft.why.items()}
        return list(rules.values()), why

    def _draft(self, write: SourcedWrite, job: str) -> _Draft:
        draft, tool = _Draft(write), write.tool
        worded = self._read_texts(draft)
        if tool.optional:
            # Such a write is not compared, though what the customer dictated for it still counts.
            why = {name: draft.why[name] for name in draft.dictated}
            return _Draft(write, dictated=draft.dictated, why=why)
        arguments = write.action.arguments
        others = {name: value for name, value in arguments.items() if name not in (*worded, *draft.dictated)}
        facts = (
            self._texts.facts(write, job, "\n".join(worded.values()), others) if any(worded.values()) else {}
        )
        if facts:
            draft.contains += [fact.value for fact in facts]
            draft.why["contains"] = "; ".join(
                f"the text had the {fact.kind} from {fact.source.partition(' (')[0]} in {count} such calls"
                for fact, count in facts.items()
            )
        for name in self._times.free(write):
            draft.free[name] = "same day"
            draft.why[name] = "neither the customer, a result nor the prompt gave this time of day"
        for name in made_up_days(write):
            draft.free[name], draft.why[name] = "any value", "nothing gave this date, or said what day it was"
        for name, reason in immaterial(write):
            draft.free[name], draft.why[name] = "any value", reason
        # A specialist's prompt is not kept, and may have a rule for the label.
        for name, choices, count in () if write.is_routed else self._choices.of(write):
            if name not in draft.loose:
                draft.choices[name] = choices
                draft.why[name] = f"it varied among {count} successes, with nothing that was said or shown"
        for name, default, reason in self._defaults.of(write):
            if name not in draft.loose:
                draft.defaults[name], draft.why[name] = default, f"a default, since {reason}"
        return draft

    def _read_texts(self, draft: _Draft) -> dict[str, str]:
        """Settles each text that the customer gave, and returns those that the agent worded."""
        write, worded = draft.write, {}
        left_out = {name: "" for name in write.optional if write.action.arguments.get(name) is None}
        for name, text in (dict(write.action.arguments) | left_out).items():
            if not isinstance(text, str) or name in write.tool.ignored:
                continue
            if name in write.tool.free_text:
                quotation = texts.dictation(write, name, text)
                if quotation and quotation.whole:
                    draft.dictated[name], draft.why[name] = quotation.text, "the customer dictated it"
                    continue
                if quotation:
                    draft.contains.append(quotation.text)
                    draft.why[name] = "the customer dictated a part of it"
                worded[name] = text
            elif texts.is_customers_wording(write, name, text):
                draft.free[name], draft.why[name] = "same words", "these are the customer's words"
            elif self._texts.is_agents_wording(write, name, text):
                draft.free[name], draft.why[name] = "any value", "the agent worded it"
                worded[name] = text
        return worded


class _Calls:
    """The drafts of one conversation's writes, by what could tell one from another."""

    def __init__(self, drafts: Sequence[_Draft]) -> None:
        self._by_tool: dict[str, list[_Draft]] = defaultdict(list)
        self._by_value: dict[tuple[str, str, Hashable], list[_Draft]] = defaultdict(list)
        # The tools that have a call in which an argument of this name is demanded.
        self._demanding: dict[str, set[str]] = defaultdict(set)
        for draft in drafts:
            tool = draft.write.action.tool
            self._by_tool[tool].append(draft)
            for name, value in draft.write.action.arguments.items():
                self._by_value[tool, name, rough_key(value)].append(draft)
                if name not in draft.loose:
                    self._demanding[name].add(tool)
        # The arguments whose leeway is not the same in all the calls of a tool.
        self._uneven = {
            (tool, name)
            for tool, calls in self._by_tool.items()
            for name in {name for call in calls for name in call.loose}
            if any(call.leeway(name) != calls[0].leeway(name) for call in calls)
        }

    def told_apart(self, draft: _Draft) -> JsonObject:
        """The argument that picks this call out from the others of its tool.

        Where the mark of a free argument could be taken for another call's, it is demanded after all.
        """
        arguments, tool = draft.write.action.arguments, draft.write.action.tool
        for name in [*draft.choices, *(name for name, how in draft.free.items() if how == "any value")]:
            if self._demanding[name] - {tool}:
                self._demand(draft, name)
        fixed = [
            name
            for name, value in arguments.items()
            if isinstance(value, (str, int))
            and name not in (*draft.loose, *draft.write.tool.free_text, *draft.write.tool.defaults)
            and not any(
                other is not draft and same(other.write.action.arguments[name], value)
                for other in self._by_value[tool, name, rough_key(value)]
            )
        ]
        if fixed and len(self._by_tool[tool]) > 1:
            name = min(fixed, key=lambda name: not is_id(arguments[name], name))
            return {name: arguments[name]}
        for name in draft.loose:
            if (tool, name) in self._uneven:
                self._demand(draft, name)
        return {}

    def _demand(self, draft: _Draft, name: str) -> None:
        draft.demand(name)
        self._uneven.add((draft.write.action.tool, name))
        if name in draft.write.action.arguments:
            self._demanding[name].add(draft.write.action.tool)
