"""Loops that cannot be typed, and so run on the tape, against autograd. The aim is 1."""

import io
import sys
import warnings
from functools import partial

import numpy as np
from contenders import compiled, is_native
from harness import Table, agreement, finish, hardware, need, race, ratio, show

WORDS = "dup mean cos * weights + tanh".split()


def ledger(rates, events, xp):
    """Accounts open as their names turn up, and each record has fields of its own."""
    balances = {}
    for event in events:
        name = event["account"].lower()
        balance = balances.get(name, 0.0)
        if "deposit" in event:
            balance = balance + event["deposit"]
        else:
            balance = balance * xp.exp(rates[event["product"]] * event["years"])
        balances[name] = balance
    return sum(xp.log1p(balance) for balance in balances.values())


def ledger_args():
    rng, events = np.random.default_rng(0), []
    for _ in range(2000):
        event = {"account": f"Client-{rng.integers(50)}"}
        if rng.random() < 0.4:
            events.append(event | {"deposit": rng.uniform(1, 9)})
        else:
            events.append(event | {"product": int(rng.integers(12)), "years": rng.random()})
    return rng.uniform(0.01, 0.05, 12), events


def stack_machine(weights, program, xp):
    """The stack holds scalars and vectors, as an array of instructions decides."""
    stack = [weights]
    for instruction in program:
        word = WORDS[instruction]
        if word == "dup":
            stack.append(stack[-1])
        elif word == "weights":
            stack.append(weights)
        elif word == "+":
            stack.append(stack.pop() + stack.pop())
        elif word == "*":
            stack.append(stack.pop() * stack.pop())
        else:
            stack.append(getattr(xp, word)(stack.pop()))
    return xp.sum(stack.pop())


def stack_machine_args():
    return np.linspace(-0.5, 1, 20), np.tile(np.arange(len(WORDS)), 300)


def tree_network(weights, text, xp):
    """A recursive network over a bracketed sentence: tiny products, joins and sums."""
    (join, words), stack, penalty = weights, [], 0.0
    for token in text.split():
        if token == ")":
            stack.append(xp.tanh(join @ xp.concatenate([stack.pop(), stack.pop()])))
            penalty = penalty + xp.sum(stack[-1] ** 2)
        elif token != "(":
            stack.append(words[int(token)])
    return xp.sum(stack.pop()) + 0.01 * penalty


def tree_network_args():
    rng = np.random.default_rng(0)
    phrases = [str(word) for word in rng.integers(20, size=500)]
    while len(phrases) > 1:
        at = rng.integers(len(phrases) - 1)
        phrases[at : at + 2] = [f"( {phrases[at]} {phrases[at + 1]} )"]
    return (rng.normal(0, 0.3, (8, 16)), rng.normal(size=(20, 8))), phrases[0]


def scripted_rod(u, script, xp):
    """Slices and arithmetic on 500 elements, as a stream of text directs."""
    for line in io.StringIO(script):
        action, amount = line.split()
        if action == "conduct":
            inner = u[1:-1] + float(amount) * (u[2:] - 2 * u[1:-1] + u[:-2])
            u = xp.concatenate([u[:1], inner, u[-1:]])
        else:
            u = u - float(amount) * (u - xp.mean(u))
    return xp.sum(u * u)


def scripted_rod_args():
    return np.sin(np.linspace(0, 9, 500)), "conduct 0.2\nconduct 0.1\nmix 0.001\n" * 100


PROBLEMS = {
    "ledger": (ledger, ledger_args),
    "stack machine": (stack_machine, stack_machine_args),
    "tree network": (tree_network, tree_network_args),
    "scripted rod": (scripted_rod, scripted_rod_args),
}


def ours(function, make_args):
    warnings.simplefilter("ignore", need("adcompiler").PerformanceWarning)
    return compiled(function, (*make_args(), np))


def autograd(function, make_args):
    library, args = need("autograd"), (*make_args(), need("autograd.numpy"))
    return lambda: partial(library.value_and_grad(function), *args)


def main():
    print(hardware())
    table = Table("Value and gradient", "program", "adcompiler", "autograd", "ratio", "native")
    races = {}
    for name, (function, make_args) in PROBLEMS.items():
        rivals = {"autograd": autograd, "adcompiler": ours}
        setups = {rival: partial(setup, function, make_args) for rival, setup in rivals.items()}
        results = races[name] = race(setups, agreement())
        times = show(results["adcompiler"]), show(results["autograd"])
        native = (
            is_native(function, (*make_args(), np)) if "best" in results["adcompiler"] else None
        )
        table.row(name, *times, ratio(results, "adcompiler", "autograd"), native)
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
