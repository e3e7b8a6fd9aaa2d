"""Random whole programs. Each is a module with a function `f` and its `ARGUMENTS`."""

import contextlib
import random
import re

from hypothesis import strategies as st

from fuzz.expressions import Expressions, table

# What a new variable of each kind starts as.
DEFINITIONS = {
    "s": table("3: {S} ;; 0.0 ;; 0"),
    "v": table("3: {V} ;; 2: {v}.copy() ;; np.zeros(n) ;; {v} * {S}"),
    "p": table("{P}"),
    "m": table("2: {M} ;; {m}.copy()"),
    "w": table("{W}"),
    "k": table("{K} ;; 0"),
    "l": table("[{S}] ;; [{S}, {S}] ;; [0.0] ;; [e * {S} for e in {V}] ;; [{S}] * n"),
    "r": table("[{V}] ;; [{V}, {V}] ;; [{v}.copy()]"),
    "o": table("Box({S}, {V}) ;; Box({S}, {v}.copy()) ;; {o}"),
    "d": table("dict(s={S}, v={V}) ;; {'s': {S}, 'v': {v} * 1.0} ;; {d}"),
    "u": table("0 ;; 0.0 ;; {S}"),
    "z": table("None"),
    "f": table("lambda e: e * {S} ;; lambda e, w={S}: {E}(e + w) * {s} ;; scaler({S})"),
}
# `$a` and `$b` are two different variables.
STATEMENTS = table("""
    5: {s} = {S} ;; 8: {s} += {S} ;; 2: {s} *= {E}({S}) ;; 2: {s} = {E}({s}) * {S}
    {s}, {s} = {S}, {S}
    5: {v} = {V} ;; 3: $a = $b ;; 2: $a, $b = $b, $a ;; 2: {v} = {E}({v}) * {V}
    7: {v}[{I}] = {S} ;; 4: {v}[{I}] += {S} ;; 3: {v}[{I}] *= {S} ;; 2: {v} += {V} ;; {v} -= {S}
    2: {v} *= {E}({V}) ;; 2: {v}[:] = {V} ;; {v}[1:] = {V}[:-1] ;; {v}[:-1] += {v}[1:]
    {v}[1:] *= {v}[:-1] ;; {v}[1:-1] = 0.5 * ({v}[2:] + {v}[:-2]) ;; {v}[{K}:{K}] = {S}
    {v}[:{i}] += {V}[:{i}] ;; {v}[::2] *= {S} ;; {v}[order] = {V} ;; {v}[order] += {V}
    {v}[{V} > {T}] = {S} ;; {v}[{v} < {T}] *= {S} ;; np.add.at({v}, order, {V}) ;; {v}.fill({S})
    np.multiply({V}, {V}, out={v}) ;; {v}[{I}], {v}[{I}] = {v}[{I}], {v}[{I}] ;; {v}[{K}] = {S}
    {v} /= 1.5 + {V} ** 2 ;; damp({v}, {S}) ;; {s} += damp({V}, {S})
    {v} = ad.checkpoint(stir)({v}, {S})
    2: {m} = {M} ;; 3: {m}[{I}, {J}] = {S} ;; 2: {m}[{I}, {J}] += {S} ;; 2: {m}[{I}] = {P}
    {m}[:, {J}] *= {V} ;; {m} += {M} ;; {m} *= {P} ;; {m}[{I}][{J}] *= {S} ;; {m}.T[{J}] = {V}
    {m}[1:, :-1] = {M}[:-1, 1:] ;; {m}[{M} > {T}] = {S} ;; {m}[order] += {M} ;; {m}[...] = {P}
    {m}[[0, -1]] = {m}[[-1, 0]] ;; {m}[order, {J}] = {V}
    3: {p} = {P} ;; 3: {p}[{J}] += {S} ;; 2: {p} *= {P}
    3: {w} = {W} ;; 2: {w} = {w}[1:] ;; 2: {w} = {w}[1:] * {w}[:-1]
    4: {w} *= {S} ;; 3: {w}[:] = {E}({w}[::-1].sum()) ;; 3: {w}[:1] += {S}
    2: {k} += 1 ;; {k} = {K}
    12: {l}.append({S}) ;; 3: {l}[-1] = {S} ;; 3: {l}[0] *= {S} ;; {l} = {l} ;; {l} = {l} + [{S}]
    {l}.extend([{S}, {S}]) ;; 2: {l}.append({l}.pop() * {S}) ;; {l}.reverse() ;; {l} = {l}[-2:]
    12: {r}.append({V}) ;; 3: {r}[-1][{I}] = {S} ;; 3: {r}[0] = {V} ;; 2: {r}[-1] += {V}
    5: {o}.s = {S} ;; 4: {o}.s += {S} ;; 4: {o}.v = {V} ;; 4: {o}.v[{I}] = {S} ;; 2: {o}.v *= {S}
    4: {o}.step({S}) ;; 2: {o} = Box({S}, {V}) ;; 2: {o} = {o}
    5: {d}['s'] += {S} ;; 4: {d}['v'] = {V} ;; 4: {d}['v'][{I}] *= {S} ;; 2: {d}['v'] += {V}
    2: {d} = dict({d}, s={S}) ;; {d}.update(s={S})
    8: {u} = {U} ;; 8: {u} = {u} + {V} ;; 3: {u} += {S} ;; 8: {z} = {V} ;; 2: {z} = None
    6: {z} = {V} if {z} is None else {z} * {V}
    TABLE[{K} % 3] += {S} ;; print({K})
""")
OBSTACLES = table("""
    3: {s} = noted({S}) ;; 3: {s} += weighed({S}) ;; 2: {v} = weighed({V}) ;; {v} = noted({v})
    2: {v}[{I}] = noted({S}) ;; 2: shaken({v}, {S}) ;; shaken({v}[::-1], {S}) ;; {m} = weighed({M})
    2: {k} = ticket() ;; 2: {s} *= 0.5 * ticket() ;; JOURNAL.write(str({K})) ;; print(ticket())
    2: if ticket(): {s} += {S} ;; if {C}: {s} += weighed({S}) ;; {s} += sometimes_missing({S})
    2: {l}.append(weighed({S})) ;; 2: noted({l}).append({S}) ;; 2: noted({o}).step({S})
    2: {o}.s = weighed({o}.s) ;; 2: noted({d})['s'] += {S} ;; noted(TABLE)[0] += {S}
    {s} += noted({S}) * noted({V})[0] ;; noted({v})[{I}] *= {S} ;; {s} += noted({f})({S})
""")
# Some programs draw most of their statements from one of these, so that the statements interact.
THEMES = [
    table("""
        5: if {C}: $a = $b ;; 2: $a = $b if {C} else {V} ;; $a, $b = $b, $a ;; $a = $b[::-1]
        $a, $b = {E}($a), $a ;; 6: {v}[{I}] = {S} ;; 3: {v} *= {s} ;; 2: {s} += {v}[{I}] * {v}[{I}]
    """),
    table("""
        3: {v}[{I}] = {v}[{I}] * {v}[{I}] ;; 2: {v}[{I}] += {E}({v}[{I}]) * {s} ;; {v}[{I}] = {s}
        2: {m}[{I}, {J}] = {m}[{I}, {J}] * {v}[{I}] ;; {v}[{I}] += {m}[{I}, {J}] * {s}
        3: {s} += {v}[{I}] * {v}[{I}] ;; {s} = {E}({s} * {v}[{I}]) ;; {s} = max({s}, {v}[{I}])
        2: if {v}[{I}] > {T}: {v}[{I}] *= {s} ;; if {v}[{I}] < {T}: {s} += {v}[{I}] ** 2
        3: $a[{i}] = {E}($b[{i}] * {s}) ;; 2: $a[{i}] += $b[{I}] * {m}[{i}, {J}]
    """),
    table("""
        2: {v}[1:] = {v}[:-1] * {v}[1:] ;; {v}[:-1] += {E}({v}[1:]) ;; {v}[:] = {v}[::-1] * {v}
        {v} *= {E}({v}) ;; {v} = {v} * {v}.sum() / 9 ;; {v}[1:-1] = {v}[2:] - {s} * {v}[:-2]
        {m}[{I}] = {m}[{I}] * {m}[{I}] ;; {m}[:, {J}] += {v} * {v} ;; {v} += {m} @ {m}[{I}] / 4
        {m} -= np.outer({v}, {m}[{I}]) / 4 ;; {s} += {v} @ {v} ;; {v}[{I}] = {v}.mean()
        2: {v} = np.tanh({m} @ ({v} @ {m}) / 4) ;; {s} += np.sum(np.sin({m} @ {m}[{I}]))
    """),
]
ALIASING = THEMES[0]
# A header, and the kinds of the variables that it binds as `$0` and `$1`.
LOOPS = [
    *[("for $0 in range(n):", "i")] * 6,
    *[("for $0 in range(m):", "j")] * 2,
    *[("for $0 in range(1, n):", "i"), ("for $0 in range(n - 1, -1, -1):", "i")] * 2,
    *[("for $0 in range({i}):", "i"), ("for $0 in range({i} + 1, n):", "i")] * 2,
    *[("for _ in range(3):", ""), ("for _ in range(9):", ""), ("for _ in range(count):", "")],
    ("for $0 in range(0, n, 2):", "i"),
    ("for $0 in reversed(range(n - 1)):", "i"),
    ("for $0 in ad.checkpointed_range(n):", "i"),
    ("for _ in ad.checkpointed_range(11):", ""),
    ("for $0 in order:", "i"),
    ("for $0 in {V}:", "s"),
    ("for $0 in {W}:", "s"),
    ("for $0 in {M}:", "p"),
    ("for $0 in {m}.T:", "v"),
    ("for $0 in ({V}, {V}):", "v"),
    ("for $0 in {l}[:3]:", "s"),
    ("for $0, $1 in enumerate({V}):", "is"),
    ("for $0, $1 in zip({V}, {W}):", "ss"),
]
# What each kind of variable adds to the result.
SUMMARIES = {
    "s": table("{s} ;; np.sin({s})"),
    "v": table("np.sum(np.sin({v})) ;; {v} @ y ;; np.sum({v} * x) ;; {v}[-1] * {v}[0]"),
    "p": table("{p} @ {p}"),
    "m": table("np.sum(np.sin({m})) ;; np.sum(x @ {m})"),
    "w": table("np.sum({w} ** 2)"),
    "k": table("0.1 * {k}"),
    "l": table("sum({l}) ;; {l}[-1] * len({l})"),
    "r": table("np.sum(np.sin(np.array({r}))) ;; {r}[0] @ {r}[-1]"),
    "o": table("{o}.energy()"),
    "d": table("{d}['s'] * np.sum({d}['v'])"),
    "u": table("np.sum({u} * x)"),
    "z": table("(0.0 if {z} is None else {z} @ x)"),
}
LENGTHS = [3, 2, 4, 5, 8, 1, 9, 10, 11, 13, 17, 9, 12, 3, 35, 4, 19, 0, 10, 67]
LAYOUTS = ["C"] * 6 + ["F", "strided", "reversed"]
_DEEPEST = 3


class Writer(Expressions):
    def __init__(self, below):
        super().__init__(below, {})
        self.lines, self.indent, self.names, self.loops = [], 1, 0, 0
        self.budget = 2 + below(5)
        self.theme = self.choose([STATEMENTS] * 3 + THEMES + THEMES[:2])

    def emit(self, template):
        self.lines.append("    " * self.indent + self.fill(template, 1 + self.one_in(5)))

    def fresh(self, kind):
        self.names += 1
        return f"{kind}{self.names}"

    def declare(self, kind, name):
        self.scope = {**self.scope, kind: [*self.scope.get(kind, ()), name]}

    @contextlib.contextmanager
    def suite(self, header, loops=None):
        self.emit(header)
        before = self.scope, self.loops, self.indent
        self.indent += 1
        self.loops = self.loops if loops is None else loops
        yield
        self.scope, self.loops, self.indent = before

    def block(self):
        for _ in range(1 + self.below(3) if self.budget > 0 else 1):
            self.statement()

    def statement(self):
        self.budget -= 1
        forms = [self.simple] * 9 + [self.define] * (2 if self.theme is STATEMENTS else 0)
        if self.budget > 0 and self.indent <= _DEEPEST:
            forms += [self.branch] * 3 + [self.leave] * (3 if self.loops else 1)
            if self.loops < 2:
                forms += [self.for_loop] * (2 if self.loops else 7) + [self.while_loop]
            if self.indent == 1:
                forms.append(self.closure)
        self.choose(forms)()

    def simple(self):
        template = self.choose(self.usable(STATEMENTS if self.one_in(4) else self.theme))
        first = self.choose(self.scope["v"])
        second = self.choose([name for name in self.scope["v"] if name != first])
        self.emit(template.replace("$a", first).replace("$b", second))

    def define(self, kinds="svvvsswwmpkllroduzf"):
        kind = self.choose(kinds)
        name = self.fresh(kind)
        self.emit(f"{name} = {self.choose(self.usable(DEFINITIONS[kind]))}")
        self.declare(kind, name)

    def branch(self):
        for header in ["if {C}:", *self.choose([[], ["else:"], ["else:"], ["elif {C}:", "else:"]])]:
            with self.suite(header):
                self.block()

    def leave(self):
        with self.suite("if {C}:"):
            if self.one_in(2):
                self.simple()
            self.emit(self.choose(["return {S}", *["break", "continue"] * 2 * bool(self.loops)]))

    def for_loop(self):
        header, kinds = self.choose([loop for loop in LOOPS if self.usable(loop[:1])])
        names = [self.fresh(kind) for kind in kinds]
        with self.suite(
            re.sub(r"\$(\d)", lambda slot: names[int(slot[1])], header), self.loops + 1
        ):
            for kind, name in zip(kinds, names, strict=True):
                self.declare(kind, name)
            self.block()
        self.loop_else()

    def while_loop(self):
        counter = self.fresh("i")
        self.emit(f"{counter} = -1")
        test = self.choose([f"{counter} < n - 1", f"{counter} < n - 1 and {{C}}", "True"])
        with self.suite(f"while {test}:", self.loops + 1):
            self.emit(f"{counter} += 1")
            if test == "True":
                self.emit(f"if {counter} >= n: break")
            self.declare("i", counter)
            self.block()
        self.loop_else()

    def loop_else(self):
        if self.one_in(6):
            with self.suite("else:"):
                self.simple()

    def closure(self):
        name, parameter = self.fresh("f"), self.fresh("s")
        shared = ", ".join(n for kind in "svpmwklroduz" for n in self.scope.get(kind, ()))
        with self.suite(f"def {name}({parameter}):", 0):
            start = len(self.lines)
            self.declare("s", parameter)
            self.block()
            self.emit("return {S}")
            body = "\n".join(self.lines[start:])
            if used := [n for n in shared.split(", ") if re.search(rf"\b{n}\b", body)]:
                self.lines.insert(start, f"        nonlocal {', '.join(used)}")
        self.declare("f", name)
        self.emit(f"{{s}} += {name}({{S}})")

    def result(self):
        terms, scope = [], self.scope
        for kind, templates in SUMMARIES.items():
            for name in scope.get(kind, ()):
                mentions = len(re.findall(rf"\b{name}\b", "\n".join(self.lines)))
                if name == "s" or (mentions and self.below(5) < 4):
                    terms.append(self.choose(templates).replace(f"{{{kind}}}", name))
        self.emit(f"return {' + '.join(terms)}")

    def arguments(self):
        is_mixed = self.one_in(5)

        def array(*shape):
            dtype = self.choose(["f8", "f4", "f4"]) if is_mixed else "f8"
            return f"array({shape}, {dtype!r}, {self.choose(LAYOUTS)!r})"

        return {
            "x": array("n"),
            "y": self.choose([array("n")] * 28 + ["alias('x', 1)", "alias('x', -1)"]),
            "A": array("n", "m"),
            "s": f"scalar({self.choose(['float', 'np.float64', *['np.float32'] * is_mixed])})",
            "k": f"given({self.below(5) - 1})",
            "count": f"given({self.choose([2, 0, 1, 5, 10])})",
            "flag": f"given({self.one_in(2)})",
            "order": f"indices({self.one_in(2)})",
            "box": "boxed()",
            "rng": "generator()",
        }, "np.float32" if is_mixed else "np.float64"

    def module(self):
        n, m = self.choose(LENGTHS), self.choose(LENGTHS[:-1])
        arguments, cast = self.arguments()
        self.scope = {"s": ["s"], "v": ["y", "x"], "m": ["A"], "k": ["k"]}
        if self.one_in(12):
            self.declare("o", "box")
        if self.one_in(20):
            self.emit("untypable()")
            n = max(n, 9)
        for name in "xyA":  # some writes go to an argument, and some to a local array
            if self.one_in(5) if name == "A" else self.theme is ALIASING or self.one_in(2):
                self.emit(f"{name} = {name} * 1.0")
        for _ in range(self.below(4 if self.theme is STATEMENTS else 2)):
            self.define()
        if self.theme is not STATEMENTS and self.one_in(2):
            self.for_loop()
        while self.budget > 0:
            self.statement()
        self.result()
        body = "\n".join(self.lines).replace("FLOAT", cast)
        for length, source in (("m", "A.shape[1]"), ("n", "len(x)")):
            if re.search(rf"\b{length}\b", body):
                body = f"    {length} = {source}\n{body}"
        used = [name for name in arguments if name == "x" or re.search(rf"\b{name}\b", body)]
        described = ", ".join(f"{name}={arguments[name]}" for name in used)
        return (
            f"LENGTHS = {n}, {m}\nARGUMENTS = dict({described})\n"
            f"def f({', '.join(used)}):\n{body}\n"
        )


class ObstacleWriter(Writer):
    """Mixes in statements that only Python can run."""

    def simple(self):
        if self.below(3):
            super().simple()
        elif self.one_in(6):
            with self.suite("try:"):
                self.emit("{s} += sometimes_missing({S})")
                super().simple()
            with self.suite("except KeyError:"):
                super().simple()
        else:
            self.emit(self.choose(self.usable(OBSTACLES)))


def from_seed(seed, writer=Writer):
    return writer(random.Random(seed).randrange).module()


@st.composite
def programs(draw):
    return Writer(lambda count: draw(st.integers(0, count - 1))).module()
