"""The user's own Python, named as `package.module:name` or `path/file.py:name`.

Only the command line and the project's configuration may name code. Nothing read from a suite comes here.
"""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from runback_proxy.errors import RunbackError

_FORMS = "package.module:name or path/file.py:name"


def load_object(ref: str) -> object:
    """What `ref` names. The name may be dotted, and a reference without one gives the module itself."""
    place, name = _split(ref)
    try:
        found: object = _load_file(Path(place)) if place.endswith(".py") else _load_module(place)
    except RunbackError:
        raise
    except (Exception, SystemExit) as error:
        raise RunbackError(f"{ref}: importing {place} raised {describe_error(error)}") from error
    for part in name.split(".") if name else ():
        if not hasattr(found, part):
            known = [
                key for key, value in getattr(found, "__dict__", {}).items() if _is_own(key, value, found)
            ]
            hint = f" It defines {', '.join(known[:12])}." if known else ""
            raise RunbackError(f"{ref}: there is no {name} in {place}.{hint}")
        found = getattr(found, part)
    return found


def anchored(ref: str, folder: Path | None = None) -> str:
    """The reference with its file's path made absolute, so that it means the same in any directory."""
    place, name = _split(ref)
    if not place.endswith(".py"):
        return ref
    path = ((folder or Path.cwd()) / Path(place).expanduser()).resolve()
    return f"{path}:{name}" if name else str(path)


def describe_error(error: BaseException) -> str:
    """One line for an exception out of the user's code, with the place where it was raised."""
    text = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", str(Path(__file__).parent), sys.base_prefix + "/lib"))
    ]
    return f"{text} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else text


def _split(ref: str) -> tuple[str, str]:
    place, colon, name = ref.strip().rpartition(":")
    if not colon or name.endswith(".py"):
        place, name = ref.strip(), ""
    if not place.endswith(".py") and not all(part.isidentifier() for part in place.split(".")):
        raise RunbackError(f"{ref!r} does not name Python code. Write {_FORMS}.")
    return place, name


def _load_module(name: str) -> ModuleType:
    # A console script, unlike `python -m`, does not look in the directory that it is run from.
    _search(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise RunbackError(
            f"there is no module {name}, installed or in {Path.cwd()}. Write {_FORMS}."
        ) from None


def _load_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve()
    if not path.is_file():
        raise RunbackError(f"there is no file {path}")
    _search(path.parent)
    # Under its plain name where that finds it, so that the user's other files import the same module.
    name = path.stem
    if not name.isidentifier() or _origin(name) != path:
        name = f"runback_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search(folder: Path) -> None:
    # Last, so that a file of the user's cannot take the place of a library that is imported later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _is_own(name: str, value: object, owner: object) -> bool:
    home = getattr(owner, "__name__", None)
    return (
        not name.startswith("_")
        and not isinstance(value, ModuleType)
        and getattr(value, "__module__", home) == home
    )
