"""Runs clang-tidy on the given sources and headers, except those that it has already found clean.

    tidy.py BUILD_FOLDER FILE...

A clean result is remembered by the content of the source, of the project headers that it includes and of the
configuration, so it holds across clones. The cache is safe to delete.

A source that CMake does not compile, such as a kernel that is embedded as text, is read with plain flags.

The files that changed last come first. With FERRULE_TIDY_SECONDS set, none is begun after that long.
"""

import functools
import hashlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

CLANG_TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ferrule" / "tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)
DEADLINE = time.monotonic() + float(os.environ.get("FERRULE_TIDY_SECONDS", math.inf))
GCC_ONLY_FLAG = "-fno-tree-scev-cprop"
INCLUDE_FOLDERS = [
    ROOT / name for name in ("", "include", "src", "tests", "src/backends/c/kernels", "scripts/stand_ins")
]
STANDARDS = {".c": "-std=c99", ".cpp": "-std=c++20"}


@functools.cache
def included_by(file: Path) -> set[Path]:
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    candidates = (folder / name for name in names for folder in [file.parent, *INCLUDE_FOLDERS])
    return {path.resolve() for path in candidates if path.is_file()}


@functools.cache
def translation_unit(source: Path) -> set[Path]:
    """Returns `source` and every project file that it includes, directly or not."""
    found: set[Path] = set()
    pending = {source}
    while pending:
        found |= pending
        pending = {header for file in pending for header in included_by(file)} - found
    return found


def latest_first(files: list[Path]) -> list[Path]:
    """Orders files by their last commit. Those that have none come first."""
    command = ["git", "-C", str(ROOT), "log", "--format=", "--name-only"]
    history = dict.fromkeys(subprocess.run(command, capture_output=True, text=True).stdout.splitlines())
    ages = {ROOT / name: age for age, name in enumerate(history)}
    return sorted(files, key=lambda file: ages.get(file, -1))


def plain_commands(compiled: set[Path]) -> list[dict[str, Any]]:
    """Returns compile commands for the other sources, except those that need the CUDA toolkit."""
    command = [
        "git",
        "-C",
        str(ROOT),
        "ls-files",
        "--cached",
        "--others",
        "--exclude-standard",
        "*.c",
        "*.cpp",
        ":!*/cuda/*",
    ]
    sources = {ROOT / name for name in subprocess.run(command, capture_output=True, text=True).stdout.splitlines()}
    includes = [f"-I{folder}" for folder in INCLUDE_FOLDERS]
    return [
        {"directory": str(ROOT), "file": str(file), "arguments": ["cc", STANDARDS[file.suffix], *includes, str(file)]}
        for file in sources - compiled
    ]


def sources_of(commands: list[dict[str, Any]]) -> set[Path]:
    return {Path(entry["directory"], entry["file"]).resolve() for entry in commands}


def sources_covering(files: list[Path], compiled: list[Path]) -> list[Path]:
    """Returns compiled sources through which all of `files` get checked. A header needs only one."""
    chosen: list[Path] = []
    for file in files:
        if any(file in translation_unit(source) for source in chosen):
            continue
        users = [file] if file in compiled else [source for source in compiled if file in translation_unit(source)]
        if users:
            chosen.append(min(users, key=lambda source: (source.stem != file.stem, len(translation_unit(source)))))
        else:
            print(f"{file.relative_to(ROOT)}: not in the compile commands, so clang-tidy skips it", file=sys.stderr)
    return chosen


def is_clean(build: Path, source: Path) -> bool | None:
    """Returns None if the time is up."""
    digest = hashlib.sha256(CLANG_TIDY.encode())
    for file in [ROOT / ".clang-tidy", source, *sorted(translation_unit(source))]:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    stamp = CACHE / digest.hexdigest()
    if stamp.exists():
        return True
    if time.monotonic() > DEADLINE:
        return None
    result = subprocess.run([CLANG_TIDY, "--quiet", "-p", build, source], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing: run `cmake --preset dev`, or name another build folder in FERRULE_BUILD")
    commands = json.loads(database.read_text().replace(GCC_ONLY_FLAG, ""))
    commands += plain_commands(sources_of(commands))
    CACHE.mkdir(parents=True, exist_ok=True)
    sources = sources_covering(latest_first(files), sorted(filter(Path.exists, sources_of(commands))))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        Path(folder, database.name).write_text(json.dumps(commands))
        results = list(pool.map(functools.partial(is_clean, Path(folder)), sources))
    if None in results:
        print(f"clang-tidy ran out of time, and left the oldest {results.count(None)} of {len(results)} sources")
    return 1 if False in results else 0


if __name__ == "__main__":
    sys.exit(main())
