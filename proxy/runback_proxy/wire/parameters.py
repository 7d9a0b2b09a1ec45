"""Generation parameters, translated from one API's spelling to another's."""

from runback_proxy.messages import Api, Verbatim
from runback_proxy.wire.codec import APIS, COMMON_API
from runback_proxy.wire.description import Setting, unchanged, value_at
from runback_proxy.wire.fields import without


def translate(parameters: Verbatim, source: Api, target: Api) -> Verbatim:
    """The settings that both APIs have, as `target` spells them. A server would refuse the others."""
    if source == target:
        return parameters
    older, known = APIS[source].older_names, APIS[source].settings
    parameters = {older.get(name, name): value for name, value in parameters.items() if value is not None}
    translated: Verbatim = {}
    for name, setting in APIS[target].settings.items():
        value = value_at(parameters, known[name].place) if name in known else None
        if value is not None and (neutral := known[name].read(value)) is not None:
            translated = _put(translated, setting.place, setting.write(neutral))
    return APIS[target].after_translation(translated)


def overlaid(parameters: Verbatim, api: Api, changes: Verbatim, spelled: Api) -> Verbatim:
    """`parameters` of `api` with `changes` laid over them. A null removes a parameter.

    A change that is one of the settings of the API `spelled` is translated. Any other is taken as it is.
    """
    for name, value in changes.items():
        setting = _counterpart(name, spelled, api)
        if setting is None or (setting.place == name and setting.write is unchanged):
            # Servers refuse a setting that is given under both of its names.
            names = [pair for pair in APIS[api].older_names.items() if name in pair and value is not None]
            parameters = without(parameters, {each for pair in names for each in pair}) | {name: value}
        else:
            translated = value_at(translate({name: value}, spelled, api), setting.place)
            parameters = APIS[api].after_translation(_put(parameters, setting.place, translated))
    return {name: value for name, value in parameters.items() if value is not None}


def lacks(api: Api, name: str) -> bool:
    """Whether `name` is a parameter of Chat Completions for which `api` has nothing."""
    common = APIS[COMMON_API].settings
    return any(setting.place == name and key not in APIS[api].settings for key, setting in common.items())


def setting_in(parameters: Verbatim, api: Api, name: str) -> object:
    """One setting, as `api` spells it. None if it is not given, or `api` has no such setting."""
    setting = APIS[api].settings.get(name)
    return value_at(parameters, setting.place) if setting else None


def with_setting(parameters: Verbatim, api: Api, name: str, value: object) -> Verbatim:
    """The parameters with one setting changed, if `api` has it. None removes it."""
    setting = APIS[api].settings.get(name)
    return _put(parameters, setting.place, value) if setting else parameters


def is_forced(choice: object, api: Api) -> bool:
    """Whether this `tool_choice` makes the model call a tool."""
    return choice is not None and APIS[api].settings["tool_choice"].read(choice).mode == "required"


def _counterpart(name: str, source: Api, target: Api) -> Setting | None:
    name = APIS[source].older_names.get(name, name)
    found = (
        APIS[target].settings.get(key) for key, own in APIS[source].settings.items() if own.place == name
    )
    return None if source == target else next(found, None)


def _put(parameters: Verbatim, place: str, value: object) -> Verbatim:
    """A null removes the value, and a table that is then empty."""
    key, _, rest = place.partition(".")
    if rest:
        inner = parameters.get(key)
        value = _put(inner if isinstance(inner, dict) else {}, rest, value) or None
    return without(parameters, {key}) if value is None else parameters | {key: value}
