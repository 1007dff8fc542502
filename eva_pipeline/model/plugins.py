"""A lab's own checks and columns: the files that its settings name, and the functions that those define."""

import ast
import hashlib
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import invalidate_caches
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Self, TypeVar

from eva_pipeline.base.errors import EvaError, SettingsError
from eva_pipeline.model.codes import Code

Function = TypeVar("Function", bound=Callable[..., Any])

CODES = {"red": Code.plugin_red, "warn": Code.plugin_warning, "note": Code.plugin_note}
DIGEST_DIGITS = 16


class PluginError(EvaError):
    """Its message begins with the file and the line."""


@dataclass(frozen=True)
class Plugin:
    """One function. A check has a `code`, and a column has none."""

    name: str
    function: Callable[..., object]
    code: Code | None = None
    channel_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.function, FunctionType):
            raise SettingsError(
                f"{self.name} must be a function. Write one with def, and call the other in it."
            )
        if self.code and self.name in Code.__members__:
            raise SettingsError(f"{self.name} is the name of a built-in check. Choose another.")

    def call(self, episode: object) -> object:
        try:
            with redirect_stdout(sys.stderr):  # What it prints must not spoil --json.
                return self.function(episode)
        except (Exception, SystemExit) as error:
            raise PluginError(_described(error, self.function.__code__.co_filename)) from None

    def wrong_result(self, cause: str) -> PluginError:
        code = self.function.__code__
        return PluginError(f"{Path(code.co_filename).name}:{code.co_firstlineno}: {self.name} {cause}")


_defined: list[Plugin] = []
_loading = threading.Lock()


def check(severity: str = "warn") -> Callable[[Function], Function]:
    """For a function of an episode that returns None, a message, or a message and its frames."""
    if not isinstance(severity, str) or severity not in CODES:
        raise SettingsError('Write @check(severity="red"), or "warn" or "note".')

    def define(function: Function) -> Function:
        _defined.append(Plugin(getattr(function, "__name__", "A check"), function, CODES[severity]))
        return function

    return define


def column(name: str, names: Sequence[str] | None = None) -> Callable[[Function], Function]:
    """For a function of an episode that returns a number or a vector for each frame."""
    if not isinstance(name, str) or not name.replace(".", "_").isidentifier():
        raise SettingsError('Write @column("name"), with a name of letters, digits, _ and dots.')

    def define(function: Function) -> Function:
        _defined.append(Plugin(name, function, channel_names=names))
        return function

    return define


@dataclass(frozen=True)
class Plugins:
    """A record stores only the digest, so nothing that is read from one can be run."""

    digest: str = ""
    sources: tuple[tuple[Path, bytes], ...] = field(default=(), compare=False, repr=False)
    modules: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The modules beside them that they import."""

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Self:
        """A file that is no Python, such as a robot's model, only counts towards the digest."""
        if not paths:
            return cls()
        try:
            contents = {path: path.read_bytes() for path in paths}
            sources = tuple((path, content) for path, content in contents.items() if path.suffix == ".py")
            modules = {name for path, _ in sources for name in _add_imports(path, path.parent, contents)}
        except OSError as error:
            raise SettingsError(f"The plugin {error.filename} cannot be read: {error.strerror}.") from None
        digest = hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in contents.values()))
        return cls(digest.hexdigest()[:DIGEST_DIGITS], sources, tuple(sorted(modules)))

    def __bool__(self) -> bool:
        return bool(self.digest)

    def checks(self) -> list[Plugin]:
        return [plugin for plugin in _load(self, self.sources) if plugin.code]

    def columns(self, names: Iterable[str]) -> list[Plugin]:
        known = {plugin.name: plugin for plugin in _load(self, self.sources) if not plugin.code}
        if unknown := [name for name in names if name not in known]:
            raise SettingsError(
                f"No plugin defines the column {unknown[0]!r}. They define {', '.join(known) or 'none'}.\n"
                'Name its file in plugins under [pipeline], or export without it: --column ""'
            )
        return [known[name] for name in names]

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            lambda stored: stored if isinstance(stored, cls) else cls(str(stored)),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda plugins: plugins.digest),
        )


NO_PLUGINS = Plugins()


def _add_imports(path: Path, folder: Path, contents: dict[Path, bytes]) -> set[str]:
    """Read the modules and packages of that folder which a file imports, and those that they do."""
    try:
        nodes = list(ast.walk(ast.parse(contents[path])))
    except (SyntaxError, ValueError):  # Running it says where.
        return set()
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += (node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level)
    found = set()
    for name in sorted({name.partition(".")[0] for name in imported} - {"eva_pipeline"}):
        for file in [*folder.glob(f"{name}.py"), *sorted(folder.glob(f"{name}/**/*.py"))]:
            found.add(name)
            if file not in contents:
                contents[file] = file.read_bytes()
                found |= _add_imports(file, folder, contents)
    return found


@lru_cache(maxsize=4)
def _load(plugins: Plugins, sources: tuple[tuple[Path, bytes], ...]) -> list[Plugin]:
    with _loading, redirect_stdout(sys.stderr):
        for name in [name for name in sys.modules if name.partition(".")[0] in plugins.modules]:
            del sys.modules[name]
        invalidate_caches()
        _defined.clear()
        # Bytecode is matched to its source by size and second, which an edit can leave the same.
        usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            for path, source in sources:
                _run(path, source)
        finally:
            sys.dont_write_bytecode = usual
        # One plugin may import another.
        found = {(plugin.name, plugin.function.__code__): plugin for plugin in _defined}.values()
    names = [(bool(plugin.code), plugin.name) for plugin in found]
    if twice := [name for kind, name in names if names.count((kind, name)) > 1]:
        raise SettingsError(f"The plugins define {twice[0]} twice.")
    return list(found)


def _run(path: Path, source: bytes) -> None:
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = sys.modules[f"eva_plugin_{path.stem}"] = ModuleType(f"eva_plugin_{path.stem}")
    module.__file__ = str(path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise SettingsError(f"A plugin cannot be loaded: {_described(error, str(path))}") from None


def _described(error: BaseException, file: str) -> str:
    """With the last line of that file which the error passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = lines[-1] if lines else getattr(error, "lineno", 1)
    kind = "" if isinstance(error, EvaError) else f"{type(error).__name__}: "
    return f"{Path(file).name}:{line}: {kind}{str(error).rstrip('.')}"
