"""A `random.Random` that is seeded inside the function, as a Mersenne Twister in typed code.

It is emulated as the containers of `emulated.py` are, and draws what Python's would.
"""

import math
import random
from typing import Any

import numpy as np

from adcompiler._library.python.emulated import Emulated

_WORDS, _SHIFT = 624, 397
_BITS_32, _BITS_31 = 2**32 - 1, 2**31 - 1
_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)  # of Kinderman and Monahan's method


def _seeded(seed: int) -> np.ndarray:
    """Matsumoto and Nishimura's initialisation, from a key of one word."""
    state = np.empty(_WORDS, np.int64)
    state[0] = 19_650_218
    for k in range(1, _WORDS):
        state[k] = (1_812_433_253 * (state[k - 1] ^ (state[k - 1] >> 30)) + k) & _BITS_32
    for step in range(2 * _WORDS - 1):
        k = 1 + step % (_WORDS - 1)
        before = state[k - 1] ^ (state[k - 1] >> 30)
        if step < _WORDS:
            state[k] = ((state[k] ^ (before * 1_664_525)) + seed) & _BITS_32
        else:
            state[k] = ((state[k] ^ (before * 1_566_083_941)) - k) & _BITS_32
        if k == _WORDS - 1:
            state[0] = state[k]
    state[0] = 2**31
    return state


def _whole(number: Any) -> int:
    if type(number) is not int:
        raise NotImplementedError
    return number


class Random(Emulated):
    emulates = random.Random

    def __init__(self, seed: int, /) -> None:
        if abs(_whole(seed)) > _BITS_32:
            raise ValueError
        self._state, self._next = _seeded(abs(seed)), 0
        self._spare, self._has_spare = 0.0, False  # `gauss` makes two at a time

    def _word(self) -> int:
        state, k = self._state, self._next
        self._next = (k + 1) % _WORDS
        mixed = (int(state[k]) & 2**31) | (int(state[self._next]) & _BITS_31)
        word = int(state[(k + _SHIFT) % _WORDS]) ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)
        state[k] = word
        word ^= word >> 11
        word ^= (word << 7) & 0x9D2C5680
        word ^= (word << 15) & 0xEFC60000
        return word ^ (word >> 18)

    def _below(self, limit: int) -> int:
        if limit <= 0 or limit > _BITS_32:
            raise ValueError
        spare_bits = 32
        while limit >> (32 - spare_bits):
            spare_bits -= 1
        drawn = limit
        while drawn >= limit:
            drawn = self._word() >> spare_bits
        return drawn

    def random(self) -> float:
        return ((self._word() >> 5) * 2.0**26 + (self._word() >> 6)) * 2.0**-53

    def uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * self.random()

    def expovariate(self, lambd: Any) -> Any:
        return -math.log(1.0 - self.random()) / lambd

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        drawn = self._spare
        if not self._has_spare:
            angle = self.random() * math.tau
            radius = math.sqrt(-2.0 * math.log(1.0 - self.random()))
            drawn, self._spare = math.cos(angle) * radius, math.sin(angle) * radius
        self._has_spare = not self._has_spare
        return mu + drawn * sigma

    def normalvariate(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        drawn, is_accepted = 0.0, False
        while not is_accepted:
            first, second = self.random(), 1.0 - self.random()
            drawn = _RATIO_BOUND * (first - 0.5) / second
            is_accepted = drawn * drawn / 4.0 <= -math.log(second)
        return mu + drawn * sigma

    def lognormvariate(self, mu: Any, sigma: Any) -> float:
        return math.exp(self.normalvariate(mu, sigma))

    def randrange(self, start: int, stop: int | None = None) -> int:
        if stop is None:
            return self._below(_whole(start))
        return start + self._below(_whole(stop) - _whole(start))

    def randint(self, a: int, b: int) -> int:
        return self.randrange(a, _whole(b) + 1)

    def choice(self, seq: Any) -> Any:
        if isinstance(seq, np.ndarray):
            raise NotImplementedError  # Python's versions differ on it
        return seq[self._below(len(seq))]

    def shuffle(self, x: Any) -> None:
        for last in range(len(x) - 1, 0, -1):
            other = self._below(last + 1)
            x[last], x[other] = x[other], x[last]
