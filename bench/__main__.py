"""Times Ferrule against other engines, after checking each one's answer. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import re
import sys
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from bench import report
from bench.case import Shape
from bench.engines import ENGINES, PEERS, Ferrule
from bench.measure import Result, Settings
from bench.suites import SUITES, Suite, file_suite

BUILD = Path(__file__).resolve().parent.parent / "build"


def suite_or_file(text: str) -> tuple[str, Suite]:
    path = Path(text)
    if text in SUITES:
        return text, SUITES[text]
    if path.is_file() and path.suffix in PEERS:
        return path.stem, file_suite(path)
    raise argparse.ArgumentTypeError(f"{text} is neither a suite nor a file that ends in {', '.join(PEERS)}")


def named_shape(text: str) -> tuple[str, Shape]:
    if not (match := re.fullmatch(r"(.+)=(\d+(?:x\d+)*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=1x3x224x224, got {text}")
    return match[1], tuple(map(int, match[2].split("x")))


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {text}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bench/run",
        description=__doc__,
        epilog="suites:\n"
        + "\n".join(f"  {name:10}{suite.summary}" for name, suite in SUITES.items())
        + "\n\n`operators`, `commands`, `accuracy`, `gpu` and `microcontroller` have options of their own.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suite", nargs="?", default="networks", type=suite_or_file, metavar="SUITE|MODEL", help="default: networks")
    add("--only", nargs="+", metavar="TEXT", help="keep the models whose names contain one of these")
    add("--engines", nargs="+", choices=ENGINES, metavar="NAME", help=", ".join(ENGINES))
    add("--threads", nargs="+", type=count, default=[1, 2], metavar="N", help="default: 1 2")
    add("--shape", action="append", type=named_shape, default=[], metavar="NAME=1x3x224x224", help="an input of MODEL")
    add("--batch", type=count, default=1, help="of the ten networks (default: 1)")
    add("--size", type=count, default=224, help="side of their pictures (default: 224)")
    add("--tokens", type=count, default=128, help="length of their text, and of GPT-2's cache (default: 128)")
    add("--avx2", action="store_true", help="hold engines to AVX2, and by default leave out those that cannot be")
    add("--launches", type=count, help="fresh processes for each engine and model (default: 3)")
    add("--seconds", type=count, default=10, help="of load on the server, in `serving` (default: 10)")
    add("--rate", type=count, help="its requests a second, in bursts (default: as many as it answers)")
    add("--models", type=Path, default=os.environ.get("FERRULE_MODELS"), help="trained models, as FORMAT/NAME/FILE")
    add("--cache", type=Path, default=BUILD / "networks", help="for exported models (default: build/networks)")
    add("--out", type=Path, default=BUILD / "results", help="for Markdown, JSON and SVG (default: build/results)")
    return parser


def describe_run(results: list[Result], avx2: bool) -> str:
    """Returns a sentence with the processor and the version of each engine."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = []
    for kind in ENGINES.values():
        if kind.precision == Ferrule.precision and any(r.engine == kind.title and r.figures for r in results):
            held = "" if not avx2 else " (not held to AVX2)" if kind.avx2 is None else " (AVX2)"
            installed = [found.version for found in metadata.distributions(name=kind.package)]
            versions.append(" ".join([kind.title, *installed[:1]]) + held)
    return f"{names[0] if names else platform.machine()}, {os.cpu_count()} CPUs. {', '.join(versions)}."


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    name, suite = options.suite
    if max(options.threads) > (cpus := len(os.sched_getaffinity(0))):
        parser.error(f"--threads: this process may use only {cpus}")
    models = [m for m in suite.models(options) if not options.only or any(text in m.name for text in options.only)]
    if not models:
        parser.error("no model matches")
    engines = options.engines or [e for e in suite.engines if not options.avx2 or ENGINES[e].avx2 is not None]
    launches = options.launches or suite.launches
    settings = Settings(engines, launches, options.avx2, options.cache, suite.bound, options.seconds, options.rate)

    results: list[Result] = []
    for number, model in enumerate(models, 1):
        print(f"[{number}/{len(models)}] {model.name}", file=sys.stderr)
        results += suite.run(model, options.threads, settings)
    if not results:
        parser.error("none of these engines reads the format")

    setting = describe_run(results, options.avx2)
    text = f"{setting}\n\n{report.markdown(results, suite.metrics)}\n"
    print(text, end="")
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / f"{name}.md").write_text(text)
    record = {"arguments": sys.argv[1:], "setting": setting, "results": list(map(asdict, results))}
    (options.out / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    report.chart(results, suite.metrics[0], options.out / f"{name}.svg")
    print(f"wrote {options.out / name}.md, .json and .svg", file=sys.stderr)
    return int(any(result.failure for result in results if result.engine.startswith(Ferrule.title)))


if __name__ == "__main__":
    sys.exit(main())
