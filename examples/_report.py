"""Progress lines and plots, shared by the examples."""

import argparse
import itertools
import time
from pathlib import Path


def command_line(description, script=None):
    """A parser, with a --plot option if the script's path is given."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    if script:
        default = f"{Path(script).stem}.png"
        parser.add_argument("--plot", default=default, help="where to draw (default: %(default)s)")
    return parser


def progress(every):
    """A callback for `scipy.optimize.minimize` that prints the loss now and then."""
    steps, start = itertools.count(1), time.perf_counter()

    def callback(intermediate_result):
        step, seconds = next(steps), time.perf_counter() - start
        if step == 1 or step % every == 0:
            print(
                f"step {step:4}   loss {intermediate_result.fun:<12.6g} {seconds:5.1f} s",
                flush=True,
            )

    return callback


def plot(path, draw, *args):
    """Saves what `draw(figure, *args)` draws, if matplotlib is installed."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("Install matplotlib to get a plot.")
        return
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    draw(figure, *args)
    figure.savefig(path, dpi=130)
    print(f"Drew {path}")
