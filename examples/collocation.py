"""Steers a Van der Pol oscillator to rest, by collocation with sparse derivatives.

The unknowns are the state and the control at every node. Each constraint ties two neighbouring
nodes, so the Jacobian and the Hessian are sparse. Their patterns are found from the code below.
"""

import numpy as np
from _report import command_line, plot
from scipy.optimize import NonlinearConstraint, minimize

import adcompiler as ad

DURATION, START = 10.0, np.array([1.0, 0.0])


def rate(position, velocity, control):
    return np.array([velocity, (1 - position**2) * velocity - position + control])


def defects(z):
    """The trapezoidal rule on each interval, and the start. All are 0 along a true path."""
    nodes = z.reshape(-1, 3)
    step = DURATION / (len(nodes) - 1)
    gaps = np.empty((len(nodes), 2))
    gaps[0] = nodes[0, :2] - START
    for k in range(1, len(nodes)):
        slope = 0.5 * (rate(*nodes[k - 1]) + rate(*nodes[k]))
        gaps[k] = nodes[k, :2] - nodes[k - 1, :2] - step * slope
    return gaps.ravel()


def cost(z):
    running = np.sum(z.reshape(-1, 3) ** 2, axis=1)
    return np.trapezoid(running, dx=DURATION / (len(running) - 1))


def weighted_defects(z, multipliers):
    return multipliers @ defects(z)


def draw(figure, nodes):
    axes = figure.subplots()
    axes.plot(
        np.linspace(0, DURATION, len(nodes)), nodes, label=["position", "velocity", "control"]
    )
    axes.set(xlabel="time")
    axes.legend()


def main(argv=None):
    parser = command_line(__doc__, __file__)
    parser.add_argument("--nodes", type=int, default=1000)
    options = parser.parse_args(argv)

    guess, slopes = np.zeros(3 * options.nodes), ad.sparse_jacobian(defects)
    pattern = slopes.sparsity(guess)
    print(f"The Jacobian is {pattern.shape[0]} by {pattern.shape[1]}, with {pattern.nnz} entries")
    dynamics = NonlinearConstraint(
        ad.jit(defects), 0, 0, jac=slopes, hess=ad.sparse_hessian(weighted_defects)
    )
    found = minimize(
        ad.value_and_grad(cost),
        guess,
        jac=True,
        hess=ad.sparse_hessian(cost),
        constraints=dynamics,
        method="trust-constr",
    )
    print(f"cost {found.fun:.5f} after {found.nit} steps, defects {found.constr_violation:.1e}")
    plot(options.plot, draw, found.x.reshape(-1, 3))
    return found


if __name__ == "__main__":
    main()
