"""Random C for one row, in the slots that harness.py has. None of it is undefined behaviour."""

import itertools
import random
from contextlib import contextmanager

PREAMBLE = """
#define SQUARE(v) ((v) * (v))
#define LARGER(p, q) ((p) > (q) ? (p) : (q))
#define EACH(i, count) for (int i = 0; i < (count); ++i)
static const acc_t table[3] = {0.5, -1.25, 2};
static acc_t leaky(acc_t v) { if (v > 0) return v; return v / 4; }
static void bump(acc_t *to, acc_t by) { *to += by; }
static acc_t dot(const acc_t *p, const acc_t *q, int count) {
  acc_t total = 0;
  EACH(i, count) total += p[i] * q[i];
  return total;
}
static void blend(acc_t *p, int count, acc_t by) { EACH(i, count) p[i] = p[i] / 2 + by; }
static acc_t first_above(const acc_t *p, int count, acc_t bar) {
  EACH(i, count) if (p[i] > bar) return p[i];
  return bar;
}
"""

# In these, E is a real expression, C a condition, V a real variable, P an element that can be
# written, N a size, J an integer, K an integer variable, T a threshold and B a block. Throughout a
# form, @ is one variable, $ one element, # a counter and ^ an outer loop's counter.
_EXPRESSIONS = [
    *("(E + E)", "(E - E)", "(E * E)", "(E * E)", "(E / (2 + SQUARE(E)))", "(-E)", "(C ? E : E)"),
    *("sin(E)", "tanh(E)", "sigmoid(E)", "exp(cos(E))", "log(1.5 + sin(E))", "fabs(E)", "leaky(E)"),
    *("fmax(E, E)", "fmin(E, E)", "LARGER(E, E)", "(J * 0.25 * E)", "(C * E)"),
    *("(s > 0.1 ? sqrt(s) : E)", "table[abs(J) % 3]", "dot(x, y, n)", "first_above(x, n, T)"),
]
_CONDITIONS = [
    *("(E > T)", "(E <= T)", "(J < J)", "(J == J)", "(J % 2 == 0)", "(J != J)", "(J >= J)"),
    *("(E > T)", "(C && C)", "(C || C)", "(!C)", "(isnan(E) != 0)"),
]
_EXTREMES = [
    *("@ = fmax(@, $);", "@ = fmin($, @);", "if ($ > @) @ = $;", "if ($ <= @) @ = $;"),
    *("@ = @ > $ ? @ : $;", "@ = $ > @ ? $ : @;", "@ = @ <= $ ? @ : $;", "@ = @ < $ ? $ : @;"),
    *("if (!($ < @)) @ = $;", "if (C && $ < @) @ = $;", "if ($ > @) { @ = $; K = J; }"),
]
_STATEMENTS = [
    *("V += E;", "V += E;", "V -= E;", "V = E;", "@ = @ * sin(E) + E;", "V *= cos(E);"),
    *("P = E;", "P = E;", "P = E;", "P += E;", "P += E;", "P *= cos(E);", "bump(&u, E);"),
    *("K += C;", "K = J;", "++K;", "blend(out, n, E);"),
    "{ acc_t two[2] = {E, E}; two[abs(J) % 2] += E; V += two[0] * sin(two[1]); }",
    "{ acc_t own[m + 1]; EACH(z, m) own[z] = w[z] * E; V += sin(dot(own, w, m)); }",
    "{ int at = 0; while (at < n) { if (x[at] > T) break; V += y[at]; ++at; } K = at; }",
    *("if (C) B", "if (C) B else B"),
    "switch (J % 3) { case 0: B break; case 1: B default: B }",
]
_LOOPS = [
    *["for (int # = 0; # < N; ++#)"] * 6,
    *("EACH(#, N)", "for (int64_t # = N - 1; # >= 0; --#)", "for (int # = 1; # < N; #++)"),
    *("for (int # = 0; # < N; # += 2)", "for (int # = N - 1; # > 0; # -= 3)"),
    *("for (int # = 0; # + 1 < N; ++#)", "for (int # = 0; # < N / 2; ++#)"),
    *("for (long # = 0; # != N; ++#)", "for (int # = 0; # < N && C; ++#)"),
]
_LOOPS_OF_N = ["for (int # = 0; # < label; ++#)", "for (int # = label; # < n; ++#)"]
_INNER_LOOPS = ["for (int # = 0; # <= ^; ++#)", "for (int # = ^ + 1; # < N; ++#)"]
_INDICES = [*["#"] * 12, "N - 1 - #", "N - 1 - #", "(# + 1) % (N + !N)", "# / 2", "(# ? # - 1 : 0)"]
_RISKY_INDICES = ["# - 1", "# + 1", "# - 2", "2 * #", "2 * # + 1", "# + N / 2"]

_READ = {"x": "n", "y": "n", "w": "m", "a": "mn"}
_WRITTEN = {"out": "n", "col": "m", "mat": "mn", "tmp": "n", "few": "3", "flat": "*"}
_LOCALS = {
    "tmp": "acc_t tmp[n + 1]; EACH(z, n + 1) tmp[z] = 0.5;",
    "few": "acc_t few[3] = {s, 1};",
    "flat": "acc_t flat[m * n + 1]; EACH(z, m * n + 1) flat[z] = s;",
}


def random_body(seed):
    return _Writer(random.Random(seed)).body()


class _Writer:
    def __init__(self, source):
        self._pick, self._chance = source.choice, lambda odds: source.random() < odds
        self._counters = []  # Each has its name and the size that it stays below.
        self._numbers = itertools.count()
        self._depth = 0
        self._variables = ["r", "u", "v"]
        self._written = dict(source.sample(sorted(_WRITTEN.items()), 2))

    def body(self):
        lines = [
            f"acc_t u = {self._pick(['0', 's', '1', 'x[0]', '0.25'])};",
            f"{self._pick(['acc_t'] * 6 + ['double', 'float'])} v = 0.5;",
            f"{self._pick(['int', 'int64_t', 'short'])} k = 0;",
            *(_LOCALS[name] for name in self._written if name in _LOCALS),
            *(self._outermost() for _ in range(self._pick([1, 2, 2, 3]))),
            "r += u + v / 2 + k;",
        ]
        for name, size in {"tmp": "n", "few": "3", "flat": "m * n"}.items():
            lines += [f"EACH(z, {size}) r += {name}[z] / (z + 1);"] * (name in self._written)
        return "\n".join(lines)

    def _outermost(self):
        return self._loop() if self._chance(0.7) else self._statement()

    def _filled(self, form):
        makers = {
            "E": self._expression,
            "C": self._condition,
            "V": lambda: self._pick(self._variables),
            "P": lambda: self._element(self._written),
            "J": self._integer,
            "K": lambda: "k",
            "B": self._block,
            "T": lambda: self._pick(["0.1371", "-0.4113", "0.7219"]),  # Rounding cannot cross it.
        }
        form = form.replace("@", self._pick(self._variables))
        self._depth += 1
        padded = zip(f" {form}", form, f"{form[1:]} ", strict=False)
        text = "".join(
            makers[it]() if it in makers and not (left + right).isupper() else it
            for left, it, right in padded
        )
        self._depth -= 1
        return text

    def _expression(self):
        if self._chance(0.6 - 0.1 * self._depth):
            return self._filled(self._pick(_EXPRESSIONS))
        if self._chance(0.65 if self._counters else 0.2):
            return self._element(self._written if self._chance(0.3) else _READ)
        return self._pick([*self._variables, "s", "s", "0.75", "2.0"])

    def _condition(self):
        return self._filled(self._pick(_CONDITIONS[: 7 if self._depth > 3 else None]))

    def _integer(self):
        counters = [name for name, _ in self._counters]
        return self._pick([*counters, *counters, "k", "label", "n", "1", "2"])

    def _element(self, arrays):
        running = {size for _, size in self._counters} | {"3", "*"}
        name = self._pick([it for it in arrays if running >= {*arrays[it]}] or [*arrays])
        if arrays[name] == "*":
            return f"{name}[({self._index('m')}) * n + {self._index('n')}]"
        return name + "".join(f"[{self._index(size)}]" for size in arrays[name])

    def _index(self, size):
        own = [name for name, bound in self._counters if bound == size]
        if size == "3":
            return self._pick(["0", "1", "2", f"abs({self._integer()}) % 3"])
        if not own or self._chance(0.08):
            return self._pick(
                ["0", f"{size} - 1", *["label", "(k < n ? abs(k) : 0)"] * (size == "n")]
            )
        forms = _RISKY_INDICES if self._chance(0.04) else _INDICES + ["ids[#]"] * 2 * (size == "n")
        return self._pick(forms).replace("#", self._pick(own)).replace("N", size)

    def _block(self):
        return "{ " + " ".join(self._statement() for _ in range(self._pick([1, 1, 2, 3]))) + " }"

    def _statement(self):
        if len(self._counters) < 3 and self._chance(0.2 - 0.04 * self._depth):
            return self._loop()
        if self._chance(0.08):
            jumps = ["break", "continue"] * 2 * bool(self._counters)
            return self._filled(f"if (C) {self._pick([*jumps, 'return'])};")
        if self._counters and self._chance(0.15):
            return self._filled(self._pick(_EXTREMES).replace("$", self._element(_READ)))
        if self._counters and self._chance(0.1):
            return self._delayed()
        return self._filled(self._pick(_STATEMENTS[: -3 if self._depth > 2 else None]))

    def _delayed(self):
        (counter, size), shift = self._counters[-1], self._pick(["- 1", "- 2", "+ 1"])
        name, other = "out" if size == "n" else "col", f"{counter} {shift}"
        return self._filled(
            f"{name}[{counter}] = E + ({other} >= 0 && {other} < {size} ? {name}[{other}] : s) / 2;"
        )

    def _loop(self):
        size, name = self._pick("nnm"), f"i{next(self._numbers)}x"
        outer = [counter for counter, bound in self._counters if bound == size]
        form = self._pick(_LOOPS + _LOOPS_OF_N * (size == "n") + _INNER_LOOPS * 4 * bool(outer))
        form = form.replace("#", name).replace("N", size).replace("^", self._pick(outer or [""]))
        heading = self._filled(form)
        with self._inside(name, size):
            if self._chance(0.15):
                return self._extreme(heading, size)
            return f"{heading} {self._block()}"

    def _extreme(self, heading, size):
        """Return a loop that only finds a max or a min, from one of the usual starts."""
        name, array = self._pick(self._variables), "x" if size == "n" else "w"
        start = self._pick([f"{name} = {array}[0];", f"{name} = -9;", ""])
        step = self._pick(_EXTREMES).replace("$", f"{array}[{self._counters[-1][0]}]")
        return f"{{ {start} {heading} {{ {self._filled(step.replace('@', name))} }} }}"

    @contextmanager
    def _inside(self, counter, size):
        self._counters.append((counter, size))
        self._depth += 1
        yield
        self._depth -= 1
        self._counters.pop()
