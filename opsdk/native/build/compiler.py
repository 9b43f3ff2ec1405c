"""Finding the compiler and running it. No shell is involved."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from opsdk.errors import CompileError, UnavailableError
from opsdk.native.build import cuda, dependencies, failures, stubs
from opsdk.native.build.recipe import INCLUDE_DIR, Recipe, Source, check_flags
from opsdk.native.build.stored_recipe import with_headers
from opsdk.runtime.cores import usable_cores

_MACHINE = os.uname().machine
_COMPILE_FLAGS = (
    "-O3",
    "-fno-trapping-math",  # Lets gcc vectorise a float ?:.
    "-fno-math-errno",  # Lets it vectorise exp and sqrt.
    "-ffp-contract=off",  # Keeps NumPy's bits.
    "-fwrapv",  # Integers wrap, as NumPy's do.
    "-fPIC",
    "-pipe",
)
_C_FLAGS = (
    "-std=gnu11",
    "-Werror=implicit-function-declaration",
    "-Werror=incompatible-pointer-types",
    "-Werror=int-conversion",
)
_CXX_FLAGS = ("-std=gnu++17",)
# A missing symbol fails now and not at the call, and the author's own functions win over others.
_NO_UNDEFINED = "-Wl,-z,defs"
_LINK_FLAGS = ("-shared", _NO_UNDEFINED, "-Wl,-Bsymbolic")
_WARNINGS = "warnings.txt"
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_OTHER_VARIABLES = ("LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")


def find_compiler(*, cxx: bool) -> list[str]:
    """The command in CC or CXX, or else the system's."""
    variable, defaults = (
        ("CXX", ("c++", "g++", "clang++")) if cxx else ("CC", ("cc", "gcc", "clang"))
    )
    setting = os.environ.get(variable, "").strip()
    if setting:
        program, *flags = [setting] if os.path.isfile(setting) else shlex.split(setting)
        check_flags(flags)
        if path := shutil.which(program):
            return [path, *flags]
    elif path := next(filter(None, map(shutil.which, defaults)), None):
        return [path]
    problem = f"{variable} is {setting!r}, which was not found" if setting else "none is on PATH"
    raise UnavailableError(
        f"this kernel needs a {'C++' if cxx else 'C'} compiler, and {problem}. Install gcc or "
        f"clang (on Debian or Ubuntu, `apt install build-essential`), or set {variable}"
    )


@cache
def processor() -> str:
    """What -march=native depends on."""
    wanted = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")
    with open("/proc/cpuinfo", encoding="utf-8", errors="replace") as lines:
        return "".join(line for line in takewhile(str.strip, lines) if line.startswith(wanted))


def identity(recipe: Recipe) -> list[object]:
    """All that a build depends on, but for the contents of files. It starts no process."""
    facts: list[object] = [recipe, str(INCLUDE_DIR), _MACHINE, processor()]
    facts += [_COMPILE_FLAGS, _C_FLAGS, _CXX_FLAGS, _LINK_FLAGS]
    facts += [os.environ.get(name) for name in _SEARCH_VARIABLES + _OTHER_VARIABLES]
    for cxx in sorted({source.is_cxx for source in recipe.sources}):
        for word in find_compiler(cxx=cxx):  # "ccache gcc" names two programs.
            facts.append(word)
            if program := shutil.which(word):
                status = os.stat(program)
                facts += [os.path.realpath(program), status.st_size, status.st_mtime_ns]
    if _flag_values(recipe.flags, "-I", "-L", "-include", "-isystem", "-iquote", "@"):
        facts.append(os.getcwd())  # They may be relative.
    return facts


def build(recipe: Recipe, folder: Path) -> tuple[Path, list[str]]:
    """Build a library in `folder`. Return it, and the files whose change could change it."""
    library = folder / "library.so"
    recipe = cuda.with_simulator(recipe) if recipe.is_cuda else recipe
    commands = [_compile_command(recipe, source, folder) for source in recipe.sources]
    try:
        _compile_and_link(recipe, commands, library)
    except CompileError as error:
        on_disk = [source.path for source in recipe.sources if source.text is None]
        folders = [*recipe.include_dirs, *_flag_values(recipe.flags, "-I", "-isystem", "-iquote")]
        files = with_headers(filter(os.path.isfile, on_disk), folders)
        failures.check_encodings(files)
        if recipe.is_cuda:
            cuda.check_simulated(str(error), files)
        raise
    read = {path for n, each in enumerate(commands) for path in _opened(recipe, each, folder, n)}
    read = {path for path in read if Path(path).parent != folder}
    tools = cuda.rewriter_files() if recipe.is_cuda else []
    return library, sorted({*read, *_shadows(recipe, read), *_linked_files(recipe), *tools})


def _compile_and_link(recipe: Recipe, commands: Sequence[Sequence[str]], library: Path) -> None:
    folder = library.parent
    commands = [
        [*each, "-MD", "-MT", "library", "-MF", str(folder / f"{n}.d")]
        for n, each in enumerate(commands)
    ]
    has_steps = recipe.missing_function_handler or recipe.compile_flags or recipe.is_cuda
    if len(commands) == 1 and not has_steps:
        return _link(recipe, commands[0], library)
    from concurrent.futures import ThreadPoolExecutor

    objects = [folder / f"{n}.o" for n in range(len(commands))]
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(partial(_compile, recipe), recipe.sources, commands, objects))
    _link_objects(recipe, list(map(str, objects)), library)


def _compile(recipe: Recipe, source: Source, command: Sequence[str], target: Path) -> None:
    flags = [*recipe.flags, *recipe.compile_flags]
    if source.is_cuda:
        preprocessed = _run([*command, *flags, "-E"], target.parent)
        translated = cuda.translate(preprocessed, target.with_suffix(".ii"))
        command = [*_compiler_for(recipe, source), str(translated)]
    _run([*command, *flags, "-c", "-o", str(target)], target.parent)


def _opened(recipe: Recipe, command: Sequence[str], folder: Path, number: int) -> list[str]:
    """A source and its headers. If Make's rule has garbled a name, the preprocessor is asked."""
    paths = dependencies.in_make_rule((folder / f"{number}.d").read_bytes())
    if command[-1] in paths and all(map(os.path.isfile, paths)):
        return paths
    preprocessed = _run([*command, *recipe.flags, "-w", "-E"], folder)
    return [command[-1], *dependencies.in_line_markers(preprocessed)]


def _link(recipe: Recipe, start: Sequence[str], library: Path, *, complete: bool = True) -> None:
    flags = [flag for flag in _LINK_FLAGS if complete or flag != _NO_UNDEFINED]
    flags += recipe.link_flags
    _run(
        [*start, *recipe.flags, *flags, *_library_flags(recipe), "-o", str(library)], library.parent
    )


def _link_objects(recipe: Recipe, objects: Sequence[str], library: Path) -> None:
    start = [*find_compiler(cxx=recipe.is_cxx), *objects]
    try:
        return _link(recipe, start, library)
    except CompileError:
        if not recipe.missing_function_handler:
            raise
    _link(recipe, start, library, complete=False)
    symbols, relocations = (
        _run(["readelf", "--wide", *what], library.parent).decode(errors="replace")
        for what in (["--dyn-syms", str(library)], ["--relocs", str(library), *objects])
    )
    missing = stubs.missing_functions(symbols, relocations)
    source = library.with_name("stubs.cc")
    source.write_text(stubs.stub_source(missing, recipe.missing_function_handler))
    _link(recipe, [*start, "-fPIC", str(source)], library)


def _compile_command(recipe: Recipe, source: Source, folder: Path) -> list[str]:
    path = Path(source.path)
    if source.text is not None:
        path = folder / source.path
        path.write_text(source.text, encoding="utf-8", errors="surrogateescape")
    return [
        *_compiler_for(recipe, source),
        *(f"-I{each}" for each in (*recipe.include_dirs, INCLUDE_DIR)),
        *(cuda.PREPROCESSOR_FLAGS if source.is_cuda else ()),
        str(path),
    ]


def _compiler_for(recipe: Recipe, source: Source) -> list[str]:
    return [
        *find_compiler(cxx=source.is_cxx),
        *_COMPILE_FLAGS,
        f"-march={recipe.march}",
        *(_CXX_FLAGS if source.is_cxx else _C_FLAGS),
    ]


def _library_flags(recipe: Recipe) -> Iterator[str]:
    files = [each for each in recipe.libraries if os.path.isabs(each)]
    for directory in (*recipe.library_dirs, *map(os.path.dirname, files)):
        yield from (f"-L{directory}", "-Xlinker", "-rpath", "-Xlinker", directory)
    yield from (each if each in files else f"-l{each}" for each in (*recipe.libraries, "m"))


def _run(command: Sequence[str], folder: Path) -> bytes:
    import subprocess  # Only a cold build pays for importing it.

    # There may be no other place to write, and errors are recognised by their English.
    env = os.environ | {"TMPDIR": str(folder), "LANGUAGE": "C"}
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=env, check=False
        )
    except OSError as error:
        raise UnavailableError(f"cannot run the build tool {command[0]}: {error}") from None
    if done.returncode:
        message = (done.stderr + done.stdout).decode(errors="replace").strip()
        failures.check_room(message)
        raise CompileError(message or f"{command[0]} ended with status {done.returncode}")
    with open(folder / _WARNINGS, "ab") as log:
        log.write(done.stderr)
    return done.stdout


def warnings_in(folder: Path) -> str:
    """What the tools have said of a build there that succeeded."""
    return (folder / _WARNINGS).read_text("utf-8", "replace")


def _flag_values(flags: Sequence[str], *options: str) -> list[str]:
    """The paths that follow these options, in the same word or the next."""
    return [
        os.path.abspath(flag.removeprefix(option) or following)
        for flag, following in zip(flags, (*flags[1:], ""), strict=False)
        for option in options
        if flag.startswith(option)
    ]


def _shadows(recipe: Recipe, read: set[str]) -> Iterator[str]:
    """Where a new header would be found ahead of one that was read."""
    folders = [os.path.dirname(source.path) for source in recipe.sources if source.text is None]
    folders += [*recipe.include_dirs, *_flag_values(recipe.flags, "-I", "-isystem", "-iquote")]
    for name in _SEARCH_VARIABLES:
        folders += map(os.path.abspath, filter(None, os.environ.get(name, "").split(os.pathsep)))
    for path in read:
        own = [os.path.relpath(path, each) for each in folders if path.startswith(each + os.sep)]
        for name in own or [path.rpartition("/include/")[2]]:
            yield from (os.path.join(folder, name) for folder in folders)


def _linked_files(recipe: Recipe) -> Iterator[str]:
    folders = [*recipe.library_dirs, *_flag_values(recipe.flags, "-L")]
    names = [*recipe.libraries, *(flag[2:] for flag in recipe.flags if flag.startswith("-l"))]
    yield from filter(os.path.isabs, names)
    yield from (os.path.abspath(flag) for flag in recipe.flags if flag.endswith((".a", ".o")))
    yield from _flag_values(recipe.flags, "@")
    for folder in folders:
        yield from (f"{folder}/lib{name}{suffix}" for name in names for suffix in (".a", ".so"))
