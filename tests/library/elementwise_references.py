"""Each element-wise function in mpmath's terms, with the points at which the sweep judges it."""

from dataclasses import dataclass

import mpmath as mp
import numpy as np
from scipy import special as sp

MODERATE = [0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 5.0, -5.0, 1e-9, -1e-9, 0.3, 11.0, -11.0, 30.0]
ANY = [*MODERATE, 1e-30, 1e-3, -30.0, 500.0, -500.0, 1e8, -1e8, 1e15]
POSITIVE = [x for x in ANY if x >= 0]
SHAPES = [0.5, 1.0, 2.0, 3.0, 1e-3, 7.5, 40.0, 300.0]
SIZES = [0.0, 1.0, 2.0, 0.5, 1e-9, 7.5, 40.0, 300.0]
UNIT = [0.0, 1.0, 0.5, 1e-9, 0.03, 0.3, 0.9, 1 - 1e-6]
CHANCES = [0.5, 1e-4, 0.03, 0.9, 1 - 1e-6]
ORDERS = [0.0, 1.0, -1.0, 2.0, 0.5, -0.5, -2.5, 1e-3, 12.0, 60.0]
COUNTS = [0, 1, 2, 3, 8]


@dataclass
class Reference:
    target: object
    function: object
    points: tuple
    fixed: int = 0  # how many leading arguments are not differentiated
    slack: float = 1  # for a derivative made of library functions that are less accurate

    @property
    def active(self):
        return list(range(self.fixed, len(self.points)))


REFERENCES = {}


def add(name, function, *points, result=None, home=sp, **options):
    target = whole = getattr(home, name)
    if result is not None:
        name = f"{name}[{result}]"

        def target(*args):
            return whole(*args)[result]

    REFERENCES[name if home is sp else f"np.{name}"] = Reference(
        target, function, points, **options
    )


for _name in "exp expm1 log log10 log1p sqrt sin cos tan sinh cosh tanh".split():
    add(_name, getattr(mp, _name), ANY, home=np)
for _name in "sin cos tan sinh cosh tanh".split():
    add(f"arc{_name}", getattr(mp, f"a{_name}"), [*ANY, 1 - 1e-9, 1 + 1e-9], home=np)
add("exp2", lambda x: 2**x, ANY, home=np)
add("log2", lambda x: mp.log(x, 2), ANY, home=np)
add("cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), ANY[1:], home=np)
add("reciprocal", lambda x: 1 / x, ANY, home=np)
add("sinc", mp.sincpi, MODERATE, home=np)
add("i0", lambda x: mp.besseli(0, x), MODERATE, home=np)
add("divide", lambda a, b: a / b, ANY, ANY, home=np)
add("power", mp.power, ANY, MODERATE, home=np)
add("float_power", mp.power, ANY, MODERATE, home=np)
add("hypot", mp.hypot, ANY, ANY, home=np)
add("arctan2", mp.atan2, ANY, ANY, home=np)
add("logaddexp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), ANY, ANY, home=np)
add("logaddexp2", lambda a, b: mp.log(2**a + 2**b, 2), ANY, ANY, home=np)

for _name in "erf erfc gamma digamma rgamma loggamma erfinv ellipk ellipe".split():
    add(_name, getattr(mp, _name), ANY)
add("gammaln", lambda x: mp.re(mp.loggamma(x)), ANY)
add("erfi", mp.erfi, MODERATE)
add("erfcx", lambda x: mp.erfc(x) * mp.exp(x * x), [*ANY, 9.9, 10.1])
add("dawsn", lambda x: mp.sqrt(mp.pi) / 2 * mp.erfi(x) * mp.exp(-x * x), [*ANY, 9.9, 10.1])
add("erfcinv", lambda x: mp.erfinv(1 - x), UNIT)
add("ndtr", mp.ncdf, ANY)
add("log_ndtr", lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)), ANY)
add("ndtri", lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), UNIT)
add("ndtri_exp", lambda x: mp.sqrt(2) * mp.erfinv(2 * mp.exp(x) - 1), MODERATE)
add("expit", mp.sigmoid, ANY)
add("logit", lambda p: mp.log(p / (1 - p)), UNIT)
add("log_expit", lambda x: -mp.log1p(mp.exp(-x)), ANY)
add("softplus", lambda x: mp.log1p(mp.exp(x)), ANY)
add("exp10", lambda x: 10**x, ANY)
add("cosm1", lambda x: -2 * mp.sin(x / 2) ** 2, ANY)
add("exprel", lambda x: mp.expm1(x) / x if x else 1, [*ANY, 0.39, 0.41])
add("sindg", lambda x: mp.sinpi(x / 180), [*MODERATE, 90.0, 180.0])
add("cosdg", lambda x: mp.cospi(x / 180), [*MODERATE, 90.0, 180.0])
add("tandg", lambda x: mp.sinpi(x / 180) / mp.cospi(x / 180), [*MODERATE, 180.0])
add("cotdg", lambda x: mp.cospi(x / 180) / mp.sinpi(x / 180), [*MODERATE, 90.0])
add("wrightomega", lambda x: mp.lambertw(mp.exp(x)), ANY)
add("exp1", mp.e1, ANY)
add("expi", mp.ei, ANY)
add("expn", mp.expint, COUNTS, POSITIVE, fixed=1)
add("spence", lambda x: mp.polylog(2, 1 - x), [0.4, 1.0, 1 + 1e-9, 1.02, 1.4, 5.0, 1e8])
add("entr", lambda x: -x * mp.log(x), ANY)
add("zetac", lambda x: mp.zeta(x) - 1, MODERATE)
add("zeta", mp.zeta, [1.001, 2.0, 3.5, 30.0], SHAPES)
add("polygamma", mp.psi, COUNTS, [*SHAPES, -0.5, -2.3, 1e8], fixed=1)
for _k, _function in enumerate([mp.si, mp.ci]):
    add("sici", _function, MODERATE, result=_k)
for _k, _function in enumerate([mp.shi, mp.chi]):
    add("shichi", _function, MODERATE, result=_k)
for _k, _function in enumerate([mp.fresnels, mp.fresnelc]):
    add("fresnel", _function, [0.0, 1e-9, 0.3, -1.1, 7.3], result=_k)


def boxcox(x, power):
    return mp.expm1(power * mp.log(x)) / power if power else mp.log(x)


def log_inverse_boxcox(x, power):
    return mp.log1p(power * x) / power if power else x


def voigt(x, sigma, gamma):
    if not sigma:
        return gamma / (mp.pi * (x * x + gamma * gamma))
    with mp.extradps(120):
        z = (x + 1j * gamma) / (abs(sigma) * mp.sqrt(2))
        return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z)) / (abs(sigma) * mp.sqrt(2 * mp.pi))


def owens_t(h, a):
    terms = (
        (-1) ** j * a ** (2 * j + 1) / (2 * j + 1) * mp.gammainc(j + 1, h * h / 2, regularized=True)
        for j in range(120)
    )
    return mp.fsum(terms) / (2 * mp.pi)


add("xlogy", lambda a, b: a * mp.log(b), MODERATE, POSITIVE)
add("xlog1py", lambda a, b: a * mp.log1p(b), MODERATE, ANY)
add("powm1", mp.powm1, POSITIVE, MODERATE)
add("rel_entr", lambda a, b: a * mp.log(a / b), POSITIVE, POSITIVE)
add("kl_div", lambda a, b: a * mp.log(a / b) - a + b, POSITIVE, POSITIVE)
add("huber", lambda d, r: r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2), SHAPES, ANY)
add("pseudo_huber", lambda d, r: r * r / (mp.hypot(1, r / d) + 1), SHAPES, ANY)
add("boxcox", boxcox, POSITIVE, MODERATE)
add("boxcox1p", lambda x, power: boxcox(1 + x, power), ANY, MODERATE)
add("inv_boxcox", lambda *args: mp.exp(log_inverse_boxcox(*args)), MODERATE, MODERATE)
add("inv_boxcox1p", lambda *args: mp.expm1(log_inverse_boxcox(*args)), MODERATE, MODERATE)
add("owens_t", owens_t, [0.0, 1.0, -2.0], [0.0, 0.3, -1e-9])
add(
    "voigt_profile",
    voigt,
    [0.0, 1.0, -2.0, 14.0, 15.0, 1e4],
    [0.0, 1e-4, 0.1, 1.0],
    [0.0, 0.5, 20.0],
)
add("poch", mp.rf, ANY, [0.0, 1.0, 3.0, -1.0, -2.0, 0.5, 2.0**-20, 7.5])
add("beta", mp.beta, ANY, [x for x in MODERATE if abs(x) != 1e-9])
add("betaln", lambda a, b: mp.log(abs(mp.beta(a, b))), ANY, ANY)
add("binom", mp.binomial, [*MODERATE, 500.0], MODERATE)


def at_any_order(function):
    """mpmath takes a slow limit at a whole order. The order beside it is as good at 100 digits."""

    def moved(v, x):
        with mp.extradps(110):
            return function(v + mp.mpf(10) ** -105, x)

    return moved


def bessel_y(v, x):
    return (mp.besselj(v, x) * mp.cospi(v) - mp.besselj(-v, x)) / mp.sinpi(v)


def bessel_k(v, x):
    if x > 200:
        return mp.besselk(v, x)
    with mp.extradps(int(abs(x))):
        return mp.pi / 2 * (mp.besseli(-v, x) - mp.besseli(v, x)) / mp.sinpi(v)


for _name, _function in {
    "j": mp.besselj,
    "y": at_any_order(bessel_y),
    "i": mp.besseli,
    "k": at_any_order(bessel_k),
}.items():
    _scale = {"i": lambda x: mp.exp(-abs(x)), "k": mp.exp}.get(_name, lambda x: 1)

    def scaled(v, x, function=_function, scale=_scale):
        return function(v, x) * scale(x)

    for _n in (0, 1):
        add(f"{_name}{_n}", lambda x, n=_n, f=_function: f(n, x), [*MODERATE, 0.29, 500.0])
        if _name in "ik":
            add(f"{_name}{_n}e", lambda x, n=_n, f=scaled: f(n, x), [*ANY, 199.0, 399.0])
    # Near order 0, the slope of I in its order is far smaller than the terms of its series.
    add(f"{_name}v", _function, ORDERS, SIZES, slack=30 if _name == "i" else 1)
    add(f"{_name}ve", scaled, ORDERS, [*SIZES, 1e3] if _name in "ik" else SIZES, slack=30)
    if _name in "yk":
        add(f"{_name}n", _function, COUNTS, SIZES, fixed=1)
    add(
        f"spherical_{_name}n",
        lambda n, x, f=_function: mp.sqrt(mp.pi / (2 * x)) * f(n + 0.5, x),
        COUNTS,
        SIZES,
        fixed=1,
    )
for _k, _function in enumerate([mp.airyai, mp.airybi]):
    add("airy", _function, MODERATE, result=2 * _k)
    add("airy", lambda x, f=_function: f(x, derivative=1), MODERATE, result=2 * _k + 1)
for _name in ("ber", "bei", "ker", "kei"):
    add(_name, lambda x, name=_name: getattr(mp, name)(0, x), [0.0, 1e-9, 0.5, 2.0, 5.0])
add("struve", mp.struveh, [0.0, 1.0, 0.5, 3.0], SIZES[:-1], fixed=1)
add("modstruve", mp.struvel, [0.0, 1.0, 0.5, 3.0], SIZES[:-1], fixed=1)
add("pbdv", mp.pcfd, [0.0, 1.0, -0.5], [0.0, 1.0, -2.0], fixed=1, result=0)

ANGLES, PARAMETERS = [0.0, 1e-9, 0.5, np.pi / 2, -2.0, 7.0], [0.0, 1e-9, 0.04, 0.5, -3.0, 0.999]
add("ellipkm1", lambda p: mp.ellipk(1 - p), POSITIVE)
add("ellipkinc", mp.ellipf, ANGLES, PARAMETERS)
add("ellipeinc", mp.ellipe, ANGLES, PARAMETERS)
add("agm", mp.agm, SHAPES, SHAPES)
for _k, _name in enumerate(["sn", "cn", "dn"]):
    add("ellipj", lambda u, m, n=_name: mp.ellipfun(n, u, m=m), ANGLES, PARAMETERS[2:4], result=_k)
add("elliprc", mp.elliprc, SIZES, [*SHAPES, -2.0])
for _name in ("elliprf", "elliprd", "elliprg"):
    add(_name, getattr(mp, _name), *[[1.0, 2.0, 1e-6, 300.0]] * 3)
add("elliprj", mp.elliprj, *[[1.0, 2.0, 1e-3]] * 4)

PARAMETER = [0.5, 1.0, 2.0, -1.0, 0.0]
add("hyp0f1", mp.hyp0f1, SHAPES[:4], MODERATE, fixed=1)
add("hyp1f1", mp.hyp1f1, PARAMETER, SHAPES[:4], MODERATE, fixed=2)
add("hyp2f1", mp.hyp2f1, PARAMETER, PARAMETER, SHAPES[:4], [0.0, 0.5, -1.0, -5.0], fixed=3)
add("hyperu", mp.hyperu, PARAMETER, SHAPES[:4], [0.5, 2.0, 40.0], fixed=2, slack=1e3)
POINTS = [0.0, 1.0, -1.0, 0.3, 2.0]
_POLYNOMIALS = {
    "legendre": mp.legendre,
    "chebyt": mp.chebyt,
    "chebyu": mp.chebyu,
    "hermite": mp.hermite,
    "hermitenorm": lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n,
    "laguerre": lambda n, x: mp.laguerre(n, 0, x),
    "chebyc": lambda n, x: 2 * mp.chebyt(n, x / 2),
    "chebys": lambda n, x: mp.chebyu(n, x / 2),
    "sh_legendre": lambda n, x: mp.legendre(n, 2 * x - 1),
    "sh_chebyt": lambda n, x: mp.chebyt(n, 2 * x - 1),
    "sh_chebyu": lambda n, x: mp.chebyu(n, 2 * x - 1),
}
for _name, _function in _POLYNOMIALS.items():
    add(f"eval_{_name}", _function, [*COUNTS, 40, -3], POINTS, fixed=1)
add("eval_gegenbauer", mp.gegenbauer, COUNTS, [0.5, 2.0], POINTS[1:], fixed=2)
add("eval_genlaguerre", mp.laguerre, COUNTS, [0.0, 2.5], POINTS, fixed=2)
add("eval_jacobi", mp.jacobi, COUNTS, [0.0, 2.5], [0.0, -0.5], POINTS, fixed=3)
add(
    "lpmv",
    lambda m, v, x: mp.legenp(v, m, x),
    [0, 1, 2],
    [2.0, 5.0, 2.5],
    [0.0, 0.3, 0.999],
    fixed=2,
)


def lower_gamma(a, x):
    return x**a * mp.exp(-x) * mp.hyp1f1(1, a + 1, x) * mp.rgamma(a + 1)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    ratio = mp.gamma((df + 1) / 2) / mp.gamma(df / 2) / mp.sqrt(mp.pi * df)
    return 0.5 + t * ratio * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)


def inverse(name, function, *points, **options):
    def root(*args):
        *shapes, p = args
        start = getattr(sp, name)(*map(float, args))
        width = min(abs(start) or 1, abs(1 - start) or 1) * mp.mpf(1e-12)
        x, previous = mp.mpf(start), start - width
        low = function(*shapes, previous)
        for _ in range(6):  # the secant method
            if (high := function(*shapes, x)) != low:
                x, previous, low = x - (high - p) * (x - previous) / (high - low), x, high
        return x

    add(name, root, *points, CHANCES, **options)


def fisher(m, n, x):
    return lower_beta(m / 2, n / 2, m * x / (m * x + n))


FEW = [0.5, 1.0, 2.0, 7.5]
add("gammainc", lower_gamma, SHAPES, SIZES)
add("gammaincc", upper_gamma, SHAPES, SIZES)
add("chdtr", lambda df, x: lower_gamma(df / 2, x / 2), SHAPES, SIZES)
add("gdtrc", lambda rate, a, x: upper_gamma(a, rate * x), FEW, FEW, SIZES)
add("pdtr", lambda k, mean: upper_gamma(k + 1, mean), COUNTS, SIZES, fixed=1)
add("betainc", lower_beta, SHAPES, SHAPES, UNIT)
add("betaincc", lambda a, b, x: lower_beta(b, a, 1 - x), SHAPES, SHAPES, UNIT)
add("bdtr", lambda k, n, p: lower_beta(n - k, k + 1, 1 - p), COUNTS, [9, 30], UNIT, fixed=2)
add("nbdtr", lambda k, n, p: lower_beta(n, k + 1, p), COUNTS, [1, 2, 30], UNIT, fixed=2)
add("fdtr", fisher, FEW, FEW, SIZES)
# The slope in the degrees of freedom is smaller than its terms by their number.
add("stdtr", student, SHAPES, MODERATE, slack=max(SHAPES))
add(
    "kolmogorov", lambda x: 1 - mp.jtheta(4, 0, mp.exp(-2 * x * x)), [0.3, 0.5, 0.99, 1.0, 2.0, 5.0]
)
inverse("gammaincinv", lower_gamma, FEW)
inverse("gammainccinv", upper_gamma, FEW)
inverse("betaincinv", lower_beta, FEW, FEW[1:])
inverse("stdtrit", student, FEW[1:])
inverse("fdtri", fisher, FEW[1:], FEW[1:])
