"""Berth's driver for Python. The protocol is described in agent/code/interpreter.h."""
from __future__ import annotations

import ast
import binascii
import builtins
import contextlib
import importlib.machinery
import io
import linecache
import os
import signal
import site
import sys
import traceback
import types
from typing import Any, Callable, Iterator

FIGURE_DPI = 100
FALLBACK_FONT = "WenQuanYi Micro Hei"  # Chinese, Japanese and Korean
COLUMNS_MAX = 500
IS_COROUTINE = 0x80  # inspect.CO_COROUTINE, whose module is slow to import

# Copies, because children do not inherit those.
requests = open(os.dup(3), "rb")
replies = open(os.dup(4), "wb")
os.closerange(3, 5)

session = types.ModuleType("__main__")
standard_folders: list[str] = []
next_filename = ""
event_loop: Any = None
running = False


def reply(line: str) -> None:
    replies.write(line.encode(errors="replace") + b"\n")
    replies.flush()


def interrupt(_signal: int, _frame: types.FrameType | None) -> None:
    if running:
        raise KeyboardInterrupt


@contextlib.contextmanager
def added_to_path(folders: list[str], position: int = 0) -> Iterator[None]:
    """The driver's late imports need this too, since code may put its own folder first."""
    path = sys.path
    path[position:position] = folders
    try:
        yield
    finally:
        # By identity, since the code may have added an equal entry of its own.
        for folder in folders:
            found = [i for i, entry in enumerate(path) if entry is folder]
            if found:
                del path[found[0]]


def send_figures(*_args: object, **_options: object) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else []:
        assert pyplot
        figure, image = pyplot.figure(number), io.BytesIO()
        pyplot.close(figure)
        with added_to_path(standard_folders):
            figure.savefig(image, format="png", dpi=FIGURE_DPI, bbox_inches="tight")
        reply("image " + binascii.b2a_base64(image.getvalue(), newline=False).decode())


def send_figures_on_show(backend_bases: Any) -> None:
    manager = backend_bases.FigureManagerBase
    manager.pyplot_show = manager.show = send_figures


def add_fallback_font(font_manager: Any) -> None:
    """Not by rcParams, whose list of fonts is replaced by any style, theme or reset."""
    manager = font_manager.fontManager
    find_fonts = manager._find_fonts_by_props

    def find_fonts_and_fallback(*args: object, **options: object) -> Any:
        fonts = find_fonts(*args, **options)
        return fonts + [font for font in fallback if font not in fonts]

    fallback = []
    with contextlib.suppress(ValueError):  # not installed
        fallback.append(manager.findfont(FALLBACK_FONT, fallback_to_default=False))
    manager._find_fonts_by_props = find_fonts_and_fallback


def show_all_columns(pandas: Any) -> None:
    """pandas otherwise fits a frame to a terminal of 80 characters, though there is none."""
    pandas.set_option("display.max_columns", COLUMNS_MAX, "display.expand_frame_repr", False)


class ImportWatcher:
    """Adjusts some libraries once the user has imported them, and imports none itself."""

    ADJUSTMENTS: dict[str, Callable[[Any], None]] = {
        "matplotlib.backend_bases": send_figures_on_show,
        "matplotlib.font_manager": add_fallback_font,
        "pandas": show_all_columns,
    }

    def find_spec(self, name: str, path: Any, _target: object = None) -> Any:
        if name not in self.ADJUSTMENTS:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        load = spec.loader.exec_module

        def load_and_adjust(module: types.ModuleType) -> None:
            load(module)
            with contextlib.suppress(AttributeError):  # the user's own module of that name
                self.ADJUSTMENTS[name](module)

        setattr(spec.loader, "exec_module", load_and_adjust)
        return spec


def compile_snippet(path: str) -> list[types.CodeType]:
    """The statements, and then the last one apart if it is an expression."""
    name = os.path.basename(path)
    with open(path, encoding="utf-8-sig") as file:
        source = file.read()
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(source, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    parts = [(tree, "exec")]
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not source.rstrip().endswith(";"):
        parts.append((ast.Expression(tree.body.pop().value), "eval"))
    return [compile(part, name, mode, flags, dont_inherit=True) for part, mode in parts]


def new_event_loop() -> Any:
    path, sys.path = sys.path, standard_folders.copy()
    try:
        return importlib.import_module("asyncio").new_event_loop()
    finally:
        sys.path = path


def evaluate(code: types.CodeType) -> object:
    global event_loop
    value = eval(code, vars(session))
    if not code.co_flags & IS_COROUTINE:
        return value
    event_loop = event_loop or new_event_loop()
    task = event_loop.create_task(value)
    try:
        return event_loop.run_until_complete(task)
    finally:
        task.cancel()


def hidden_file(error: BaseException) -> str | None:
    """The user's file, if the error is about the standard module that is imported in its place."""
    module = getattr(error, "obj", None)
    if isinstance(error, AttributeError) and isinstance(module, types.ModuleType):
        name = module.__name__
    elif isinstance(error, ImportError) and error.name in sys.modules:
        name, module = error.name, sys.modules[error.name]
    else:
        return None
    file = os.path.join(os.path.dirname(vars(session).get("__file__", "")), f"{name}.py")
    is_hidden = name in sys.stdlib_module_names and getattr(module, "__file__", None) != file
    return file if is_hidden and os.path.exists(file) else None


def report(error: BaseException) -> int:
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    with added_to_path(standard_folders):
        summary = traceback.TracebackException.from_exception(error)
        summary.stack[:] = [frame for frame in summary.stack if frame.filename != __file__]
        print("".join(summary.format()), end="", file=sys.stderr)
    if file := hidden_file(error):
        print(f"{file} is hidden by the standard module of that name; rename it.", file=sys.stderr)
    return 1


def run(path: str) -> int:
    global running, next_filename
    filename, next_filename = next_filename, ""
    session.__file__ = filename or os.path.abspath(os.path.basename(path))
    sys.argv = [session.__file__]
    if sys.stdin.closed:  # as exit() leaves it
        sys.stdin = open(os.devnull)
    sys.path_importer_cache.clear()  # importlib.invalidate_caches() would import much, and late
    signal.signal(signal.SIGINT, interrupt)
    try:
        running = True
        try:
            with added_to_path([os.path.dirname(filename)] if filename else [], after_standard()):
                sys.displayhook([evaluate(code) for code in compile_snippet(path)][-1])
            send_figures()
        finally:
            running = False
    except BaseException as error:
        status = report(error)
        if status == 0:
            send_figures()
        return status
    return 0


def check(path: str) -> int:
    try:
        compile_snippet(path)
    except SyntaxError as error:
        reply(f"invalid {error.lineno or 1} {error.msg}")
    except (ValueError, RecursionError, MemoryError) as error:
        reply(f"invalid 1 {error}")
    return 0


def saved(path: str) -> int:
    for name, module in list(sys.modules.items()):
        if module is not session and getattr(module, "__dict__", {}).get("__file__") == path:
            del sys.modules[name]
            package, _, attribute = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(attribute, None)
    return 0


def prepare(filename: str) -> int:
    global next_filename
    next_filename = filename
    return 0


def set_variable(assignment: str) -> int:
    name, _, value = assignment.partition("=")
    os.environ[name] = value
    return 0


def set_path(value: str) -> int:
    return set_variable("PATH=" + value)


def flush() -> None:
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        try:
            if stream:
                stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # closed or replaced by the user's code


def after_standard() -> int:
    """The place in sys.path between the standard library and the installed packages."""
    found = [i + 1 for i, folder in enumerate(sys.path) if folder in standard_folders]
    return max(found, default=0)


def set_up_path() -> None:
    """As in a notebook, a file in the working folder hides a package but no standard module."""
    del sys.path[0]  # the driver's own folder
    library = os.path.dirname(os.__file__)
    standard_folders.extend([library, os.path.join(library, "lib-dynload")])
    sys.path.insert(after_standard(), "")
    # Python leaves this folder out unless it exists, and the first `pip install` makes it.
    if site.ENABLE_USER_SITE and site.getusersitepackages() not in sys.path:
        system = [i for i, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(system[0] if system else len(sys.path), site.getusersitepackages())


def set_up() -> None:
    set_up_path()
    # A cache is keyed by whole seconds, so it would hide a module that is saved twice in one.
    sys.dont_write_bytecode = True
    sys.meta_path.insert(0, ImportWatcher())
    vars(session)["__builtins__"] = builtins
    sys.modules["berth_driver"], sys.modules["__main__"] = sys.modules["__main__"], session
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGINT, interrupt)


def serve() -> None:
    verbs = {"run": run, "check": check, "saved": saved, "prepare": prepare, "path": set_path,
             "set": set_variable}
    pid = os.getpid()
    reply("done 0")
    for request in requests:
        verb, _, argument = os.fsdecode(request[:-1]).partition(" ")
        status = verbs[verb](argument)
        flush()
        if os.getpid() != pid:  # the code forked, and the child ran off its end
            os._exit(status)
        reply(f"done {status}")


set_up()
serve()
