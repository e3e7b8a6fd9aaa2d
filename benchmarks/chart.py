"""Draws the results that `compare.py --json FILE` wrote."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

RIVALS = {
    "jax": ("JAX, rewritten", "o", "#0072b2"),
    "torch": ("PyTorch, rewritten", "s", "#d55e00"),
    "c": ("C, derived by hand", "D", "#555555"),
}


def draw(document):
    rows = [row for row in document["workloads"] if "best" in row["results"].get("adcompiler", {})]
    if not rows:
        raise SystemExit("the file has no time for adcompiler")
    figure = Figure(figsize=(8, 1.9 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, (label, marker, colour) in RIVALS.items():
        points = [
            (row["results"][name]["best"] / row["results"]["adcompiler"]["best"], position)
            for position, row in enumerate(rows)
            if "best" in row["results"].get(name, {})
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), marker=marker, c=colour, label=label, zorder=3)
    axes.axvline(1, color="#009e73", linewidth=2, label="adcompiler")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}×"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.1), max(high, 10))
    axes.set_yticks(range(len(rows)), [f"{row['name']} ({row['kind']})" for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("time over adcompiler's: to the right of the line, adcompiler is faster")
    axes.set_title(f"{document['hardware']}; scale {document['scale']}", fontsize=8, color="0.4")
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Time for a value and gradient")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file")
    parser.add_argument("image", type=Path, help="the file to write, such as speed.svg")
    options = parser.parse_args()
    try:
        document = json.loads(options.results.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.results}: {error}")
    draw(document).savefig(options.image, dpi=130)


if __name__ == "__main__":
    main()
