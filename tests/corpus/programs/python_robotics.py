"""Controllers, arms and trajectories."""

import functools
import logging
import math
from dataclasses import dataclass

import numpy as np

log = logging.getLogger(__name__)


class PID:
    def __init__(self, kp, ki, kd, limit=None):
        self.kp, self.ki, self.kd = kp, ki, kd
        self.limit = limit
        self.reset()

    def reset(self):
        self._integral = 0
        self._last_error = None

    def __call__(self, error, dt):
        self._integral += error * dt
        rate = 0 if self._last_error is None else (error - self._last_error) / dt
        self._last_error = error
        u = self.kp * error + self.ki * self._integral + self.kd * rate
        if self.limit is not None and abs(u) > self.limit:
            self._integral -= error * dt  # anti-windup
            u = math.copysign(self.limit, u)
        return u


def step_response_itae(gains, setpoint=1.0, dt=0.05, duration=4.0):
    controller = PID(*gains, limit=3.0)
    x = v = 0.0
    history = []
    for t in np.arange(0, duration, dt):
        force = controller(setpoint - x, dt)
        v += (force - 0.6 * v - 1.5 * x) * dt
        x += v * dt
        history.append((t, x))
    overshoot = max(0.0, max(pos for _, pos in history) - setpoint)
    log.debug("overshoot %.3f", overshoot)
    return sum(t * abs(setpoint - pos) * dt for t, pos in history) + 10 * overshoot**2


@dataclass(frozen=True)
class Link:
    a: float
    alpha: float
    d: float = 0.0

    def transform(self, theta):
        ct, st = np.cos(theta), np.sin(theta)
        ca, sa = np.cos(self.alpha), np.sin(self.alpha)
        return np.array(
            [
                [ct, -st * ca, st * sa, self.a * ct],
                [st, ct * ca, -ct * sa, self.a * st],
                [0, sa, ca, self.d],
                [0, 0, 0, 1],
            ]
        )


def reach_error(q, links, goal, *, rest_weight=0.01):
    assert len(q) == len(links), "one angle per link"
    frames = [link.transform(angle) for link, angle in zip(links, q)]
    tip = functools.reduce(np.matmul, frames, np.eye(4))
    miss = tip[:3, 3] - goal
    return miss @ miss + rest_weight * (q @ q)


def rollout(step, state, controls):
    for u in controls:
        state = step(state, u)
        yield state, u


def parking_cost(controls, start, obstacles, wheelbase=2.5, dt=0.2):
    def bicycle(state, u):
        x, y, yaw, speed = state
        accel, steer = u[0], np.clip(u[1], -0.5, 0.5)
        return (
            x + dt * speed * np.cos(yaw),
            y + dt * speed * np.sin(yaw),
            yaw + dt * speed / wheelbase * np.tan(steer),
            speed + dt * accel,
        )

    cost = 0.0

    def charge(amount, weight=1.0):
        nonlocal cost
        cost += weight * amount

    for (x, y, *rest), u in rollout(bicycle, start, controls):
        charge(u @ u, weight=0.1)
        for ob in obstacles:
            if (gap := np.hypot(x - ob["x"], y - ob["y"]) - ob["radius"]) < 1.0:
                charge((1.0 - gap) ** 2, 5.0)
    charge((x - 6) ** 2 + (y - 1) ** 2 + sum(r**2 for r in rest))
    return cost


def _arm():
    links = [Link(0.1, np.pi / 2, 0.4), Link(0.5, 0.05), Link(0.4, -0.1), Link(0.1, 1.2, 0.1)]
    return np.array([0.3, -0.6, 1.0, 0.2]), links, np.array([0.5, 0.4, 0.6])


def _car_park():
    posts = [{"x": 3.0, "y": 0.9, "radius": 0.5}, {"x": 5.0, "y": -2.0, "radius": 1.0}]
    return np.random.default_rng(0).normal(0, 0.35, (15, 2)), (0.0, 0.0, 0.1, 2.0), posts


CASES = [
    {"fn": step_response_itae, "args": lambda: ([6.0, 4.0, 0.8],)},
    {"fn": reach_error, "args": _arm, "argnums": (0, 1)},
    {"fn": parking_cost, "args": _car_park},
]
