"""From traffic to rules, step by step. Whatever a person corrected is taken as given at every step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.traffic import Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import words
from runback_replay.basics.yamlfile import FORMAT_VERSION
from runback_replay.grading.diff import Differ
from runback_replay.mining.tools import arguments, checking, kinds, refusals
from runback_replay.mining.tools.cases import ENOUGH, Case
from runback_replay.mining.tools.checking import is_borne_out
from runback_replay.mining.tools.examples import Example, Traffic, by_tool, gather
from runback_replay.mining.tools.finding import Finding
from runback_replay.mining.tools.layout import find_layout
from runback_replay.mining.tools.optional import find_optional
from runback_replay.mining.tools.refusals import Condition
from runback_replay.mining.tools.retrieval import find_retrieval, without_private
from runback_replay.mining.tools.rule_finding import learn_read, learn_write
from runback_replay.mining.tools.search.learner import learn_searches
from runback_replay.mining.tools.several import find_several
from runback_replay.mining.tools.sharing import Sharing, following
from runback_replay.mining.tools.texts.result_formats import distinct_calls, put_in_formats
from runback_replay.worlds.learned import expressions, memory, results, templates
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.history import read_history
from runback_replay.worlds.learned.memory import Shared
from runback_replay.worlds.learned.rules import FILE, HEADER, RefusalRule, Rules, ToolRules
from runback_replay.worlds.learned.texts.result_format import ResultFormat


class Learner:
    """Learns the tools' rules from the traffic, one step after another."""

    def __init__(self, conversations: Iterable[Conversation], corrections: Mapping[str, JsonObject]) -> None:
        self._corrections = corrections
        self._tools: dict[str, dict[str, Any]] = {name: {"kind": "read"} for name in corrections}
        self._rest: dict[str, Any] = {"version": FORMAT_VERSION}
        listed = {
            name: {"kind": "read"} | {key: keys[key] for key in ("refuses", "preview") if key in keys}
            for name, keys in corrections.items()
        }
        self._traffic = Traffic.of(conversations, _validated({"tools": listed}))
        self._sample = self._traffic.sample()
        self._calls = by_tool(self._sample)

    def _rules(self, *, only: Sequence[str] | None = None) -> Rules:
        merged = {
            name: self._tools[name]
            | {k: v for k, v in self._corrections.get(name, {}).items() if only is None or k in only}
            for name in sorted(self._tools)
        }
        return _validated({"tools": merged, **self._rest})

    def learn(self) -> tuple[Rules, list[Shared]]:
        formats = self._learn_results()
        self._learn_kinds()
        for name, result in formats.items():
            self._tools[name]["result"] = result
        rules = self._rules(only=("kind", "free_text", "unordered"))
        examples, accepted = self._examples()
        for name, found in accepted.items():
            if found:
                learn = learn_write if rules.kind(name) == "write" else learn_read
                self._tools[name] |= learn(rules, rules.tool(name), found)
        if any("creates" in self._tools[name] and not rules.tools[name].returns for name in accepted):
            # Such a write has turned out to be about the record that it makes, not one that it names.
            examples, accepted = self._examples()
        self._learn_refusals(examples, accepted)
        self._learn_comparison(accepted)
        self._learn_formats(accepted)
        rules = self._rules()
        for name, found in accepted.items():
            tool = rules.tools[name]
            self._tools[name]["trusted"] = _has_rules(tool) and is_borne_out(tool, found)
        for name, keys in learn_searches(self._rules(), self._traffic.specs, self._sample).items():
            self._tools[name] |= keys
        self._learn_reads()
        self._learn_references()
        shared = self._share(self._rules())
        for name, writes in following(self._rules(), self._sample).items():
            self._tools[name]["follows"] = writes
        for name, keys in find_optional(self._rules(), self._traffic).items():
            self._tools[name] |= keys
        return self._doubtful_first(), shared

    def _doubtful_first(self) -> Rules:
        for name, keys in self._corrections.items():
            if not keys.keys().isdisjoint(("kind", "optional", "preview")):
                self._tools[name].pop("doubt", None)
        rules = self._rules()
        tools = dict(sorted(rules.tools.items(), key=lambda item: not item[1].doubt))
        return rules.model_copy(update={"tools": tools})

    def _share(self, rules: Rules) -> list[Shared]:
        sharing = Sharing(rules, self._traffic.conversations)
        inventive = {
            name
            for name, t in rules.tools.items()
            if checking.invents([t.answer, t.creates, t.sets, t.appends])
        }
        for name in sharing.varying() - inventive:
            self._tools[name]["varies"] = True
        tasks = [request.task for request in self._traffic.requests]
        return without_private(self._rules(), sharing.answers(inventive), self._traffic.conversations, tasks)

    def _learn_results(self) -> dict[str, ResultFormat]:
        """This comes first, since the records that are found in text are evidence of what each tool is."""
        first = kinds.first_findings(self._traffic, self._sample, self._calls)
        self._tools |= {name: {"kind": finding.kind} for name, finding in first.items()}
        rules = self._rules(only=("kind", "result"))
        reads = {name for name, tool in rules.tools.items() if tool.kind == "read"}
        given = {name: tool.result for name, tool in rules.tools.items() if tool.result}
        formats = put_in_formats(self._traffic.conversations, reads, given)
        if formats:
            self._sample = self._traffic.sample()
            self._calls = by_tool(self._sample)
        return formats

    def _learn_reads(self) -> None:
        rules = self._rules()
        for name, calls in distinct_calls(self._sample).items():
            tool = rules.tools[name]
            if tool.kind != "read":
                continue
            if several := find_several(self._calls.get(name, [])):
                self._tools[name] |= {"several": several, "search": None}
                continue
            retrieval = None if tool.key else find_retrieval(self._traffic.specs[name], calls)
            if retrieval and not (tool.search and tool.search.only_filters(retrieval.query)):
                self._tools[name] |= {"retrieves": retrieval, "search": None}

    def _examples(self) -> tuple[dict[str, list[Example]], dict[str, list[Example]]]:
        """Each tool's examples, and those of them that were accepted."""
        rules = self._rules(only=("kind",))
        examples = gather(rules, [read_history(rules, actions) for actions in self._sample])
        return examples, {
            name: [e for e in found if not e.entry.action.refused] for name, found in examples.items()
        }

    def _learn_kinds(self) -> None:
        specs, first = self._traffic.specs, kinds.first_findings(self._traffic, self._sample, self._calls)
        self._settle(first)
        changes = kinds.Changes(self._rules(only=("kind",)), self._sample)
        self._settle(
            {
                name: changes.finding(name, finding, self._calls.get(name, []))
                for name, finding in first.items()
            }
        )
        rules = self._rules(only=("kind",))
        for name, spec in specs.items():
            calls = self._calls.get(name, [])
            if rules.kind(name) == "write":
                self._tools[name] |= {
                    "free_text": arguments.free_text(spec, calls),
                    "unordered": arguments.unordered(calls),
                    "defaults": arguments.defaults(spec, calls),
                    "requires": arguments.required(spec, calls),
                }
            elif rules.kind(name) == "read":
                self._tools[name]["defaults"] = arguments.defaults(spec)
        styles = [
            style
            for calls in self._calls.values()
            for call in calls
            if (style := results.style_of(call.content))
        ]
        self._rest["style"] = max(sorted(set(styles)), key=styles.count, default="json")

    def _settle(self, findings: Mapping[str, Finding]) -> None:
        self._tools |= {name: finding._asdict() for name, finding in findings.items()}
        for name, preview in self._traffic.previews.items():
            self._tools[name]["preview"] = preview.marks
        rules = self._rules(only=("kind",))
        layout = find_layout(self._calls, {name: rules.kind(name) for name in self._calls})
        self._rest["collections"] = layout.collections
        for name, keys in layout.tools.items():
            self._tools[name] |= keys

    def _learn_refusals(
        self, examples: Mapping[str, list[Example]], accepted: Mapping[str, list[Example]]
    ) -> None:
        rules = self._rules(only=("kind",))
        refused = [e.entry.action for found in examples.values() for e in found if e.entry.action.refused]
        error = refusals.error_template(refused)
        self._rest |= {} if error is None else {"error": error}
        untried: dict[str, list[Condition]] = {}
        enforced = set()
        for name, found in sorted(examples.items(), key=lambda item: rules.kind(item[0]) != "read"):
            tool, cases = rules.tools[name], [example.case for example in accepted[name]]
            known = (
                refusals.conditions(cases, _statuses(rules, tool)) if tool.kind == "write" and cases else []
            )
            made: list[RefusalRule] = []
            for group in refusals.grouped(
                [(e.entry.action, e.case) for e in found if e.entry.action.refused]
            ):
                if tool.collection and refusals.says_missing(group, tool):
                    self._note_missing(tool.collection, group)
                else:
                    made += refusals.explain(group, known, cases)
            explained = {rule.when for rule in made}
            states = [condition for condition in known if condition.status]
            enforced |= {tool.collection} if any(c.broken in explained for c in states) else set()
            untried[name] = [c for c in known if (c.status or c.pairs) and c.broken not in explained]
            assumed = [
                c.holds for c in known if c.assumed and c.broken not in explained and len(cases) >= ENOUGH
            ]
            assumed = [condition for condition in assumed if not condition.startswith(f"{tool.key} ")]
            self._tools[name] |= {"refuses": made, "assumes": sorted(assumed, key=len)[:3]}
        for name, conditions in untried.items():
            records = len({example.entry.address or example.entry.action.call for example in accepted[name]})
            self._guess_refusals(name, conditions, rules.tools[name].collection in enforced, records)

    def _guess_refusals(self, name: str, untried: list[Condition], enforced: bool, accepted: int) -> None:
        """Agents keep to their policy, so what they never tried may be allowed, and must be graded.

        It is taken to be refused only with a further reason: the write moves a record out of its status, in a
        backend that was seen to check statuses, or it is given lists that do not pair up.
        """
        rules, keys = self._rules(only=()), self._tools[name]
        for condition in untried:
            moves = enforced and condition.status in rules.tools[name].sets
            if accepted >= ENOUGH and (moves or condition.pairs):
                message = f"not allowed with this {condition.status}" if moves else "the lists do not match"
                said = templates.literal(
                    templates.shown(templates.fill(rules.error, Scope({"message": message})))
                )
                keys["refuses"].append(RefusalRule(when=condition.broken, says=said, guess=True))
            else:
                keys["assumes"].append(condition.holds)

    def _note_missing(self, name: str, group: Sequence[Case]) -> None:
        collections = self._rest["collections"]
        if collections[name].missing is None:
            keyed = [case.about(case.value, args={}) for case in group]
            collections[name] = collections[name].model_copy(update={"missing": refusals.says(keyed, ())})

    def _learn_references(self) -> None:
        rules, traffic = self._rules(), self._traffic
        own = arguments.callers_own(rules, traffic.conversations, [asked.text for asked in traffic.requests])
        for name, spec in traffic.specs.items():
            found = arguments.references(spec, rules.tool(name), self._calls.get(name, []))
            self._tools[name]["refers"] = [argument for argument in found if (name, argument) not in own]

    def _learn_formats(self, accepted: Mapping[str, list[Example]]) -> None:
        rules = self._rules()
        of_keys = [found.key_format for found in rules.collections.values() if found.key_format]
        for name, examples in accepted.items():
            tool = rules.tools[name]
            if tool.kind == "write":
                found = arguments.formats([example.entry.action for example in examples], of_keys)
                # A key has the format of its collection.
                others = {k: v for k, v in found.items() if tool.key != expressions.spell("args", (k,))}
                self._tools[name]["formats"] = others

    def _learn_comparison(self, accepted: Mapping[str, list[Example]]) -> None:
        tools = self._rules().tools
        ignore = list(dict.fromkeys(place for tool in tools.values() for place in checking.uncompared(tool)))
        unordered = list(dict.fromkeys(at for tool in tools.values() for at in checking.unordered(tool)))
        self._rest["ignore"] = list(map(paths.spell, ignore))
        self._rest["unordered"] = list(map(paths.spell, unordered))
        for name, found in accepted.items():
            if tools[name].kind == "write":
                self._tools[name] |= checking.hidden(tools[name], found, Differ(ignore, unordered))


def _validated(document: dict[str, Any]) -> Rules:
    try:
        return Rules.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RunbackError(f"{FILE}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def _has_rules(tool: ToolRules) -> bool:
    return tool.answer is not None or tool.key is not None or bool(tool.where)


def _statuses(rules: Rules, tool: ToolRules) -> list[str]:
    """The fields of the tool's records that a write sets to a fixed word or flag, or named as a status."""
    found = [
        path
        for other in rules.tools.values()
        if other.collection == tool.collection
        for path, made in other.sets.items()
        if isinstance(made, (str, bool)) and not any(templates.holes(made)) and len(paths.parse(path)) == 1
    ]
    collection = rules.collections.get(tool.collection or "")
    named = [name for name in (collection.fields if collection else ()) if words(name)[-1:] == ["status"]]
    return list(dict.fromkeys((*found, *named)))


@dataclass(frozen=True)
class Learned:
    """The rules and shared answers that were learned, ready to be written to a suite."""

    rules: Rules
    shared: list[Shared]
    tools_header: str = HEADER

    @property
    def tools_document(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, "tools": {}} | self.rules.model_dump(exclude_defaults=True)

    @property
    def files(self) -> dict[str, str]:
        """The machine-made files, by their path in the suite."""
        return {memory.FILE: memory.dump(self.shared)}

    def backend(self) -> "LearnedBackend":
        return LearnedBackend(self.rules, self.shared)


def learn(conversations: Iterable[Conversation], corrections: Mapping[str, JsonObject]) -> Learned:
    """`corrections` has the keys of each tool that a person edited in tools.yaml."""
    return Learned(*Learner(conversations, corrections).learn())
