"""Find the few words that matter: L1-penalised logistic regression on a sparse matrix."""

import numpy as np
import scipy.sparse as sp
from _report import command_line, plot, progress
from scipy.optimize import minimize

import adcompiler as ad

WORDS_PER_DOCUMENT, RELEVANT = 40, 20


def loss(parts, counts, signs, penalty):
    """Each weight is a difference of two non-negative parts, which makes the penalty smooth."""
    words = counts.shape[1]
    margins = signs * (counts @ (parts[:words] - parts[words:]))
    return np.sum(np.logaddexp(0.0, -margins)) + penalty * np.sum(parts)


def corpus(documents, words):
    rng = np.random.default_rng(4)
    rows = np.repeat(np.arange(documents), WORDS_PER_DOCUMENT)
    columns = rng.integers(words, size=rows.size)
    counts = sp.csr_array((np.ones(rows.size), (rows, columns)), shape=(documents, words))
    truth, relevant = np.zeros(words), rng.choice(words, RELEVANT, replace=False)
    truth[relevant] = rng.choice([-1, 1], RELEVANT) * rng.uniform(1.5, 3, RELEVANT)
    signs = np.sign(counts @ truth + rng.logistic(size=documents))
    return counts, signs, truth


def fit(counts, signs):
    words = counts.shape[1]
    # Just above the slope that chance alone would give any one word.
    penalty = 0.55 * np.sqrt(2 * np.log(words) * counts.nnz / words)
    result = minimize(
        ad.value_and_grad(loss),
        np.zeros(2 * words),
        args=(counts, signs, penalty),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * (2 * words),
        callback=progress(every=3),
    )
    return result.x[:words] - result.x[words:]


def draw(figure, truth, weights):
    axes, kept, relevant = figure.subplots(), np.flatnonzero(weights), np.flatnonzero(truth)
    axes.plot(relevant, truth[relevant], "o", fillstyle="none", label="true")
    axes.stem(kept, weights[kept], "C1", markerfmt=".", basefmt="k", label="fitted, and shrunk")
    axes.set(xlabel="word", ylabel="weight")
    figure.legend(loc="outside right upper")


def main(argv=None):
    parser = command_line(__doc__, __file__)
    parser.add_argument("--documents", type=int, default=200_000)
    parser.add_argument("--words", type=int, default=20_000)
    options = parser.parse_args(argv)
    counts, signs, truth = corpus(options.documents, options.words)
    print(f"{counts.shape[0]:,} x {counts.shape[1]:,} counts, of which {counts.nnz:,} are stored")
    weights = fit(counts, signs)
    found, false = np.sum(weights * truth > 0), np.count_nonzero(weights[truth == 0])
    print(f"\nFound {found} of the {RELEVANT} relevant words, and {false} others.")
    plot(options.plot, draw, truth, weights)
    return found, false


if __name__ == "__main__":
    main()
