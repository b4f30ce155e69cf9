"""Results as Markdown tables and as a chart."""

import json
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.engines import ENGINES, Ferrule, FerruleFast, OnnxRuntime, OpenVinoBf16
from bench.measure import Result

TITLES = {
    "latency_ms": "Latency (ms)",
    "first_answer_ms": "From opening the file to the first answer (ms)",
    "memory_mb": "Peak resident memory added (MB)",
    "seen_ms": "Median latency on a shape seen before (ms)",
    "unseen_over_seen": "Time on a new shape over time on a seen one",
    "growth_mb": "Resident memory gained over all shapes (MB)",
    "bandwidth_percent": "Share of the memory's bandwidth (%)",
    "requests_per_second": "Requests a second",
    "engine_percent": "Share of the engine's own throughput (%)",
    "failed_requests": "Requests that failed or were answered wrongly",
    "server_growth_mb": "The server's peak resident memory in the last quarter, less that in the first (MB)",
    "error": "Relative L2 error against the format's own runtime",
}
COSTS = {"latency_ms", "first_answer_ms", "memory_mb", "seen_ms"}
"""The metrics for which a peer's figure divided by ours says how far ahead we are."""

Figures = dict[str, dict[str, float | None]]
"""One metric by case, then by engine. None marks a failure."""


def _figures(results: Iterable[Result], metric: str, threads: int) -> Figures:
    table: Figures = {}
    for result in results:
        if result.threads == threads:
            table.setdefault(result.case, {})[result.engine] = result.figures.get(metric)
    return table


def _engines(figures: Figures) -> list[str]:
    return [kind.title for kind in ENGINES.values() if any(kind.title in row for row in figures.values())]


def _peers(engines: Iterable[str]) -> list[str]:
    """Returns those of the engines that are not ours and that compute in the model's own types."""
    exact = {kind.title for kind in ENGINES.values() if kind.precision == Ferrule.precision and kind is not Ferrule}
    return [engine for engine in engines if engine in exact]


def _ratio(row: dict[str, float | None], peers: Iterable[str], engine: str = Ferrule.title) -> float | None:
    """Returns the lowest figure of `peers` divided by that of `engine`."""
    best = min((figure for peer in peers if (figure := row.get(peer))), default=None)
    own = row.get(engine)
    return best / own if best and own else None


def _number(value: float | None) -> str:
    if value is None:
        return "failed"
    if 0 < abs(value) < 0.001:
        return f"{value:.1e}"
    return f"{value:.0f}" if abs(value) >= 100 or value == 0 else f"{value:#.3g}"


def _mean(ratios: Sequence[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return ""
    share = "" if len(known) == len(ratios) else f" ({len(known)} of {len(ratios)})"
    return f"**{statistics.geometric_mean(known):.2f}x**{share}"


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def markdown_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a table whose first column is names and whose others are figures."""
    lines = [titles, ["---", *["--:"] * (len(titles) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(figures: Figures, with_ratios: bool) -> str:
    """Returns one metric as a Markdown table, with our ratios to the peers and their geometric means."""
    engines = _engines(figures)
    peers = _peers(engines)
    ratios_by_title = {
        "Best peer / Ferrule": (peers if peers != [OnnxRuntime.title] else [], Ferrule.title),
        f"{OnnxRuntime.title} / Ferrule": ([OnnxRuntime.title], Ferrule.title),
        "Best peer / fast": (peers, FerruleFast.title),
        "bf16 / fast": ([OpenVinoBf16.title], FerruleFast.title),
    }
    against = {
        title: (group, ours)
        for title, (group, ours) in ratios_by_title.items()
        if with_ratios and ours in engines and set(group) & set(engines)
    }
    lines = []
    for case, row in figures.items():
        ratios = [_ratio(row, *pair) for pair in against.values()]
        cells = [_number(row[engine]) if engine in row else "" for engine in engines]
        lines.append([case.replace("|", r"\|"), *cells, *(f"{ratio:.2f}x" if ratio else "" for ratio in ratios)])
    if against and len(figures) > 1:
        means = [_mean([_ratio(row, *pair) for row in figures.values()]) for pair in against.values()]
        lines.append(["**Geometric mean**", *[""] * len(engines), *means])
    return markdown_table(["Model", *engines, *against], lines)


def markdown(results: Sequence[Result], metrics: Sequence[str]) -> str:
    """Returns a table for each metric and thread count, then the cause of each failure."""
    sections = [
        f"### {TITLES[metric]}, {_threads(threads)}\n\n{table(_figures(results, metric, threads), metric in COSTS)}"
        for metric in metrics
        if metric == metrics[0] or any(metric in result.figures for result in results)
        for threads in sorted({result.threads for result in results})
    ]
    if failures := dict.fromkeys(f"- {r.engine} on {r.case}: {r.failure[:300]}" for r in results if r.failure):
        sections.append("### Failures\n\n" + "\n".join(failures))
    return "\n\n".join(sections)


def chart(results: Sequence[Result], metric: str, path: Path) -> None:
    """Draws each engine's speed relative to the best peer, with a panel for each thread count."""
    import matplotlib
    from matplotlib.figure import Figure

    panels = {threads: _figures(results, metric, threads) for threads in sorted({r.threads for r in results})}
    figure = Figure((2 + 4 * len(panels), 1.5 + 0.6 * len({r.case for r in results})), layout="constrained")
    for axes, (threads, figures) in zip(
        figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        engines = _engines(figures)
        peers = _peers(engines) or engines
        height = 0.8 / len(engines)
        for place, engine in enumerate(engines):
            speeds = [_ratio(row, peers, engine) or 0 for row in figures.values()]
            rows = [row - 0.4 + (place + 0.5) * height for row in range(len(figures))]
            ours = {Ferrule.title: "#d1495b", FerruleFast.title: "#edae49"}
            colour = ours.get(engine) or matplotlib.colormaps["Blues"](1.15 - 0.17 * place)
            axes.barh(rows, speeds, height, label=engine, color=colour)
        axes.axvline(1, color="black", linewidth=0.6)
        axes.set_yticks(range(len(figures)), list(figures), parse_math=False)
        axes.set(title=_threads(threads), xlabel="Speed relative to the best peer", ylim=(len(figures) - 0.5, -0.5))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(engines), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ferrule"}):
        figure.savefig(path, metadata={"Date": None})


def save_outcomes(folder: Path, name: str, text: str, results: Sequence[object]) -> None:
    """Writes a suite's Markdown, and its results as JSON beside the arguments of this run."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(text)
    (folder / f"{name}.json").write_text(json.dumps({"arguments": sys.argv[1:], "results": results}, indent=1) + "\n")
