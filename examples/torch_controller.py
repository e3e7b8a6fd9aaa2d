"""Trains a PyTorch network to aim a ball, through a NumPy simulator of its flight.

The simulator is plain Python, with a loop that ends when the ball lands. It needs PyTorch:
`pip install torch`.
"""

import numpy as np
import torch
from _report import command_line

import adcompiler as ad

GRAVITY, DRAG, STEP = np.array([0.0, -9.81]), 0.05, 0.02


def landing(velocity, wind):
    """How far away a ball that is thrown from a height of 1 comes down."""
    position = np.array([0.0, 1.0])
    while position[1] > 0:
        before, through_air = position, velocity - np.array([wind, 0.0])
        velocity = velocity + STEP * (GRAVITY - DRAG * np.linalg.norm(through_air) * through_air)
        position = position + STEP * velocity
    share = before[1] / (before[1] - position[1])  # of the last step, that is above the ground
    return before[0] + share * (position[0] - before[0])


def main(argv=None):
    parser = command_line(__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args(argv)

    torch.manual_seed(0)
    layers = torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2)
    network = torch.nn.Sequential(*layers).double()
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.steps)
    simulate = ad.interop.to_torch(ad.vmap(landing))

    def miss(count):
        """The root mean square, over new targets from 2 to 10 m away and winds up to 3 m/s."""
        tasks = 2 * torch.rand(count, 2, dtype=torch.float64) - 1
        targets, winds = 6 + 4 * tasks[:, 0], 3 * tasks[:, 1]
        return (simulate(5 + 3 * network(tasks), winds) - targets).square().mean().sqrt()

    for step in range(1, options.steps + 1):
        optimiser.zero_grad()
        (loss := miss(options.batch)).backward()
        optimiser.step()
        schedule.step()
        if step == 1 or step % 100 == 0:
            print(f"step {step:4}   misses by {loss.item():.3f} m", flush=True)
    with torch.no_grad():
        error = miss(1000).item()
    print(f"On 1,000 new throws it misses by {error:.3f} m")
    return error


if __name__ == "__main__":
    main()
