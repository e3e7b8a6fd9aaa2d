"""Random expressions, filled in from tables of templates.

A template's `{X}` stands for an expression of kind X, and `{x}` for a variable of that kind:

    S scalar     V vector of length n    P vector of length m    M matrix of n by m
    W vector of any length               K integer    I, J index below n, m    C condition
    L list of scalars    R list of vectors    O object    D dict    U scalar or vector
    Z vector or None     F function of a scalar     N number    T threshold    E smooth function
"""

import re

SLOT = re.compile(r"\{([A-Za-z])\}")


def table(text):
    """Templates are separated by `;;` or by lines. `3: template` is three times as likely."""
    entries = []
    for entry in filter(None, map(str.strip, re.split(r";;|\n", text))):
        weight, template = re.fullmatch(r"(?:(\d+): )?(.*)", entry).groups()
        entries += [template] * int(weight or 1)
    return entries


LEAVES = {
    "S": table("8: {s} ;; 6: {v}[{I}] ;; 2: {m}[{I}, {J}] ;; 2: {N} ;; {p}[{J}] ;; 3: {o}.s ;; "
               "3: {d}['s'] ;; 2: {l}[-1] ;; {l}[0] ;; 2: {w}.sum() ;; 2: np.sum({u})"),
    "V": table("10: {v} ;; {v}[::-1] ;; {m}[:, {J}] ;; 3: {o}.v ;; 3: {d}['v'] ;; 2: {r}[-1] ;; "
               "{r}[0]"),
    "P": table("3: {p} ;; {m}[{I}] ;; {m}[{I}, ::-1]"),
    "M": table("5: {m} ;; {m}[::-1] ;; {m}[:, ::-1]"),
    "W": table("""
        4: {w} ;; {v}[1:] ;; {v}[:-1] ;; {v}[::2] ;; {v}[1::3] ;; 2: {v}[:{K}] ;; 2: {v}[{K}:]
        {v}[{K}:{K}] ;; {v}[{I}::-1] ;; {v}[{K}:{K}:-2] ;; {v}[{I}:{I} + 2] ;; {w}[1:] ;; {w}[::-1]
        {m}[{I}, 1:] ;; {m}[:{K}, {J}]
    """),
    "K": table("3: {k} ;; 5: {i} ;; {j} ;; 0 ;; 1 ;; 2 ;; -1 ;; -2 ;; n ;; n // 2 ;; len({l})"),
    "I": table("14: {i} ;; 2: 0 ;; 2: -1 ;; 2: {i} - 1 ;; n - 1 - {i} ;; n // 2 ;; {k} % n ;; "
               "({i} + 1) % n ;; order[{i}] ;; order[0] ;; -1 - {i}"),
    "J": table("10: {j} ;; 2: 0 ;; -1 ;; {j} - 1 ;; {k} % m"),
    "C": table("4: {v}[{I}] > {T} ;; 2: {s} < {T} ;; {S} < {T} ;; 2: {i} % 2 == 0 ;; {k} < {K} ;; "
               "{i} == 1 ;; flag"),
    "N": table("0.5 ;; 0.3 ;; -0.7 ;; 1.25 ;; 2 ;; 1 ;; 0.0 ;; 0 ;; -1 ;; np.float64(0.9)"),
    # No program arrives at these by chance, so rounding does not decide a branch.
    "T": table("0.1371 ;; -0.2913 ;; 0.6173 ;; 1.0931"),
    "E": table("3: np.sin ;; np.cos ;; 2: np.tanh ;; np.arctan"),
    "U": table("{u} ;; {s} ;; {v} ;; {N}"),
}  # fmt: skip


def _elementwise(kind):
    return table(
        """
        4: (X * X) ;; 3: (X + X) ;; 2: (X - X) ;; 3: ({S} * X) ;; (X + {S}) ;; 4: {E}(X) ;; (-X)
        (X / (1.5 + X ** 2)) ;; np.exp(-X ** 2) ;; np.sqrt(1 + X ** 2) ;; np.log1p(np.abs(X))
        np.maximum(X, X) ;; np.minimum(X, {T}) ;; np.where(X > {T}, X, X) ;; abs(X)
        np.clip(X, -0.4137, 0.8219) ;; (X * (X > {T})) ;; squash(X) ;; np.hypot(X, 0.5)
        ad.checkpoint(squash)(X)
        """.replace("X", f"{{{kind}}}")
    )


BRANCHES = {
    "S": _elementwise("S") + table("""
        2: math.sin({S}) ;; float({S}) ;; max({S}, {S}) ;; min({S}, {T}) ;; 2: ({S} if {C} else {S})
        3: np.sum({V}) ;; 2: ({V} @ {V}) ;; np.dot({P}, {P}) ;; {V}.mean() ;; np.max({V})
        {M}.min() ;; np.sum({M}) ;; 3: np.sum({W}) ;; np.prod(np.cos({W})) ;; 2: {V}[{I}]
        {M}[{I}][{J}] ;; np.linalg.norm({V}) ;; np.var({V}) ;; (0.1 * {K} * {S}) ;; 3: sum({l})
        2: {l}[{K} % len({l})] ;; sum({E}(e) for e in {W}) ;; 6: {f}({S}) ;; 3: {o}.energy()
        first_above({V}, {T}) ;; power({S}, 2) ;; 2: np.sum(np.array({l}) ** 2) ;; ({S} % 0.7713)
        3: ({S} if {z} is None else {z}[{I}]) ;; (len({W}) * {S}) ;; {v}[{I}].item()
        2: np.sum(np.stack({r}) * {V}) ;; rng.normal() ;; ({S} / ({K} + 3.5)) ;; TABLE[{K} % 3]
    """),
    "V": _elementwise("V") + table("""
        2: {V}.copy() ;; 2: ({M} @ {P}) ;; {M}.sum(axis=1) ;; np.max({M}, axis=1) ;; 2: {V}[order]
        {V}[::-1] ;; 2: np.zeros(n) ;; np.ones_like({V}) ;; np.full(n, {S}) ;; np.cumsum({V})
        np.roll({V}, {K}) ;; np.concatenate(({v}[1:], {v}[:1])) ;; 2: ({V} if {C} else {V})
        np.array([{E}(e) * {S} for e in {V}]) ;; ({V} * np.arange(n) / 8) ;; 2: ({V} * {u})
        {M}.T[{J}] ;; same({V}) ;; np.asarray({V}) ;; {V}.astype(FLOAT) ;; ({V} - {V}.mean())
        3: {r}[{K} % len({r})] ;; 2: sum({r}) ;; 3: ({V} if {z} is None else {z}) ;; {V}.reshape(-1)
        {M}[np.arange(n), order % m] ;; ({V} * rng.normal(size=n)) ;; {V}[:, None][:, 0]
    """),
    "P": _elementwise("P") + table("""
        4: ({V} @ {M}) ;; 2: ({M}.T @ {V}) ;; 3: {M}.sum(axis=0) ;; {M}.mean(0) ;; 2: np.zeros(m)
        2: {M}[{I}] ;; {P}.copy() ;; np.einsum('i,ij->j', {V}, {M})
    """),
    "M": _elementwise("M") + table("""
        3: np.outer({V}, {P}) ;; 3: ({M} * {P}) ;; 3: ({M} + {V}[:, None]) ;; 2: {M}.copy()
        2: np.zeros((n, m)) ;; {M}[order] ;; (0.1 * {M} @ ({M}.T @ {M})) ;; {M}.T.copy().T
        ({M} - {M}.sum(axis=1, keepdims=True)) ;; {M}.ravel().reshape(n, m) ;; np.zeros_like({M})
        {M}.reshape(m, n).T ;; np.cumsum({M}, axis=0) ;; {M}[:, ::-1] ;; ({M} * {M}[:1])
    """),
    "W": table("""
        2: {E}({W}) ;; 2: ({S} * {W}) ;; 2: {V}[{V} > {T}] ;; {M}[{M} < {T}] ;; np.diff({V})
        ({v}[1:] * {v}[:-1]) ;; ({v}[2:] - 2 * {v}[1:-1] + {v}[:-2]) ;; {V}[order[:{K}]] ;; {V}
        np.concatenate(({W}, {W})) ;; {M}.ravel() ;; {m}.reshape(-1) ;; np.array([{S}, {S}])
        {V}[[0, -1, 0]] ;; {W}.copy() ;; {W}[:{K}] ;; np.array({l}) ;; {M}[{V} > {T}].sum(axis=0)
        ({v}[:{i}] * {v}[:{i}]) ;; {M}[1:, ::2].sum(axis=1) ;; np.append({W}, {S}) ;; np.diag({M})
    """),
    "K": table("""
        ({K} + {K}) ;; ({K} - 1) ;; ({K} // 2) ;; ({K} % 3) ;; min({K}, {K}) ;; max({K}, 0)
        (-{K}) ;; abs({K}) ;; int({C}) ;; np.sum({V} > {T}) ;; order[{I}]
        int(np.tanh({S}) * 2.317)
    """),
    "C": table("""
        3: {S} > {T} ;; ({C} and {C}) ;; ({C} or {C}) ;; (not {C}) ;; np.any({V} > {T})
        ({W} < {T}).all() ;; -0.2913 < {S} < 0.6173 ;; {K} != {K} ;; 2: {z} is None
    """),
    "U": table("{S} ;; {V} ;; 2: ({u} + {V}) ;; 2: ({u} * {S})"),
}  # fmt: skip


class Expressions:
    """`scope` lists the variables of each kind. The first choice is always the simplest."""

    def __init__(self, below, scope):
        self.below, self.scope = below, scope

    def choose(self, options):
        return options[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def usable(self, templates):
        absent = [f"{{{kind}}}" for kind in "svpmwkijlroduzf" if not self.scope.get(kind)]
        return [text for text in templates if not any(slot in text for slot in absent)]

    def expression(self, kind, depth):
        if kind.islower():
            names = self.scope[kind]
            return names[-1] if self.below(3) == 0 else self.choose(names)
        if depth > 0 and kind in BRANCHES and self.below(3) > (kind in "KC"):
            return self.fill(self.choose(self.usable(BRANCHES[kind])), depth - 1)
        return self.fill(self.choose(self.usable(LEAVES[kind])), 0)

    def fill(self, template, depth):
        return SLOT.sub(lambda slot: self.expression(slot[1], depth), template)
