"""Runs the examples of one page in order, in the current folder.

    run_page.py PAGE

| Block | What happens to it |
| `sh` | It runs in Bash. A server stays up until the page ends. |
| `python` | It runs, and sees the names of the blocks before it. |
| `c`, `cpp` | It is saved as app.c or app.cpp, built and run. One with no `main` becomes the body of one. |
| `cmake` | It is saved as CMakeLists.txt. |

Blocks with no language show syntax or output. A file that a block names comes from example_files.py.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from example_files import MAKERS

BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)

# What installs, builds, tests or times the project itself. CI runs these as stages of its own, but for the benchmarks.
NOT_AN_EXAMPLE = re.compile(
    r"^(scripts/|bench/|build/dev/|cmake --(preset|install)|pip install|source \.venv|PYTHONPATH=build).*", re.MULTILINE
)

# Leaves a server running once it has said where it listens.
SERVE_IN_THE_BACKGROUND = """
ferrule() {
  if [[ $1 == serve ]]; then read -r < <(command ferrule "$@" </dev/null); else command ferrule "$@"; fi
}
"""

# What the examples take for granted.
PYTHON_NAMES = """
import ferrule, numpy as np
from example_files import PICTURE as array
frames = [np.zeros((1, 4), np.int8)] * 2
"""
PYTHON_NAMES_BY_PAGE = {
    "tensorflow.md": "import tensorflow as tf",
    "ray.md": """
import os, ray
try:
    ray.init(num_cpus=8, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1",
             _system_config={"memory_monitor_refresh_ms": 0, "enable_worker_prestart": False})
except Exception as error:
    if "timed out during startup" not in str(error):
        raise
    raise SystemExit(os.EX_TEMPFAIL)
dataset = ray.data.from_items([{"image": array[0]}] * 4)
""",
}
C_NAMES = "static float input[NET_INPUT0_BYTES / 4], output[NET_OUTPUT0_BYTES / 4];"


def blocks_of(page):
    """The language and the code of each block that has a language."""
    found = BLOCK.findall(page.read_text())
    return [(language, re.sub(f"(?m)^{indent}", "", code)) for indent, language, code in found if language]


def make_files(code):
    for name, make in MAKERS.items():
        if re.search(rf"(?<![\w./]){re.escape(name)}(?![\w.])", code) and not Path(name).exists():
            make(Path(name))


def shell(code):
    subprocess.run(["bash", "-euo", "pipefail", "-c", SERVE_IN_THE_BACKGROUND + code], check=True)


def build_and_run(language, code):
    if "main(" not in code:
        includes, body = code.split("\n\n", 1)
        code = f"{includes}\n{C_NAMES}\nint main(void) {{\n{body}}}\n"
    Path(f"app.{language}").write_text(code)
    compiler = {"c": "cc -std=c99", "cpp": "c++ -std=c++20"}[language]
    libraries = "$(pkg-config --cflags --libs ferrule)" if "<ferrule/" in code else "-lm"
    shell(f"{compiler} -Wall -Werror *.{language} {libraries} -o example && ./example")


def run(page):
    names = {"__name__": "__main__"}
    exec(PYTHON_NAMES + PYTHON_NAMES_BY_PAGE.get(page.name, ""), names)
    for language, code in blocks_of(page):
        print(f"\n```{language}\n{code}```", flush=True)
        if language == "sh":
            code = NOT_AN_EXAMPLE.sub("", code)
        make_files(re.sub(r"(#|//) .*", "", code))
        if language == "sh":
            shell(code)
        elif language == "python":
            exec(code, names)
        elif language == "cmake":
            Path("CMakeLists.txt").write_text(code)
        else:
            build_and_run(language, code)


if __name__ == "__main__":
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    run(Path(sys.argv[1]))
