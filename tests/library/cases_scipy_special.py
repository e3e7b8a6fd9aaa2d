import numpy as np
from rule_table import CALLED_BACK, NATIVE, Case, Draw, positive, unit
from scipy import special as sp
from scipy.special import _ufuncs

from adcompiler._library import helpers
from adcompiler._library.helpers import present
from adcompiler._library.scipy.special import closed_forms, incomplete

DOUBLE = (np.float64,)
WEIGHTS = np.array([0.5, 0.0, 2.0])
COUNTS = np.array([0, 2, 5])


def named(names):
    return present(sp, names)


CASES = [
    Case(named("voigt_profile"), (4,), positive(4), positive()),
    Case(named("powm1"), positive(4), (4,), tier=CALLED_BACK),
    Case(
        named("erf erfc expm1 erfcx erfi dawsn wofz ndtr log_ndtr"),
        (4,),
        complex=True,
        tier={NATIVE: 4, CALLED_BACK: 4},
    ),
    Case(
        named("expit log_expit softplus exp2 exp10 cbrt cosm1 exprel expi rgamma"),
        (4,),
        tier={NATIVE: 5, CALLED_BACK: 5},
    ),
    Case(named("j0 j1 i0 i1 i0e i1e airy fresnel wrightomega"), (4,), tier=CALLED_BACK),
    Case(
        named("gammaln gamma digamma loggamma log1p exp1 entr sici lambertw"),
        positive(3),
        tier={NATIVE: 4, CALLED_BACK: 4},
    ),
    Case(named("y0 y1 k0 k1 k0e k1e"), positive(3), tier=CALLED_BACK),
    Case(
        named("logit ndtri erfinv erfcinv ellipk ellipe"), unit(4), tier={NATIVE: 1, CALLED_BACK: 5}
    ),
    Case(
        [sp.erfcx, sp.log_ndtr],
        Draw((3,), 45, 70),
        call=lambda f, x: f(x) + f(-x / 20),
        tier=CALLED_BACK,
    ),
    Case([sp.log_ndtr, sp.ndtri_exp], Draw((3,), -200, -100), tier=CALLED_BACK),
    Case(
        named("xlogy xlog1py beta betaln poch binom rel_entr kl_div huber pseudo_huber owens_t"),
        positive(2, 1),
        positive(3),
        tier={NATIVE: 3, CALLED_BACK: 8},
    ),
    Case(named("boxcox boxcox1p inv_boxcox inv_boxcox1p"), positive(3), unit(), tier=CALLED_BACK),
    Case(sp.binom, at=[2.0, 4.0], gradient=[-1 / 12, 1 / 12], tier=CALLED_BACK),
    Case(sp.boxcox, at=[np.e, 0.0], gradient=[1 / np.e, 0.5], tier=CALLED_BACK),
    Case(sp.xlogy, 0.0, (3,), call=lambda f, x, y: f(x, y) + y, tier=NATIVE),
    Case(sp.xlogy, at=[0.0, 2.0], gradient=[np.log(2), 0.0], tier=NATIVE),
    Case(named("log_expit softplus"), at=[[0.0]], gradient=[[0.5]], tier=NATIVE),
    Case(
        named("jv yv iv kv kve hankel1 hankel2 hyp0f1"),
        1.5,
        positive(3),
        complex=True,
        tier={CALLED_BACK: 6},
    ),
    Case(
        sp.ive,
        1.5,
        positive(3),
        complex=True,
        covers=[closed_forms._scaled_bessel],
        tier=CALLED_BACK,
    ),
    Case(
        named("yn kn expn spherical_jn spherical_yn spherical_in spherical_kn"),
        2,
        positive(3),
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(sp.polygamma, 2, positive(3), covers=[helpers.with_value], tier=CALLED_BACK),
    Case(sp.zeta, 2.5, positive(3), covers=[closed_forms._hurwitz], tier=CALLED_BACK),
    Case(named("hyp1f1 hyperu"), 0.7, 1.9, positive(3), tier=CALLED_BACK),
    Case(sp.hyp2f1, 0.7, 1.9, 2.2, unit(3), tier=CALLED_BACK),
    Case(
        named("eval_legendre eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre"),
        COUNTS,
        (3,),
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(
        named("eval_gegenbauer eval_genlaguerre"),
        COUNTS,
        1.5,
        (3,),
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(
        sp.logsumexp,
        (2, 3),
        axis=[None, 1],
        keepdims=[False, True],
        b=[None, WEIGHTS],
        tier={NATIVE: 4, CALLED_BACK: 4},
    ),
    Case(
        sp.logsumexp,
        (2, 3),
        (3,),
        call=lambda f, a, b: f(a, 1, b, return_sign=True)[0],
        tier=CALLED_BACK,
    ),
    Case(sp.logsumexp, at=[[1e3, 1e3, -np.inf]], gradient=[[0.5, 0.5, 0.0]], tier=NATIVE),
    Case([sp.softmax, sp.log_softmax], (2, 3), axis=[None, 0], tier=NATIVE),
    Case(
        named("gammainc gammaincc chdtr chdtrc pdtr pdtrc stdtr"),
        3.0,
        positive(3),
        covers=[incomplete._lower_gamma],
        tier=CALLED_BACK,
    ),
    Case(
        named("betainc betaincc fdtr fdtrc"),
        2.0,
        3.5,
        unit(3),
        covers=[incomplete._lower_beta],
        tier=CALLED_BACK,
    ),
    Case(named("gammaincinv gammainccinv stdtrit"), 2.5, unit(3), tier=CALLED_BACK),
    Case(sp.betaincinv, 2.5, 1.5, unit(3), tier=CALLED_BACK),
    Case(
        sp.gammainc,
        Draw((4,), 0.3, 30),
        Draw((4,), 0.3, 30),
        order=1,
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(sp.betainc, positive(4), positive(), unit(4), order=1, dtypes=DOUBLE, tier=CALLED_BACK),
    Case(
        sp.stdtr, positive(), np.array([-2, 0, 0.05, 1]), order=1, dtypes=DOUBLE, tier=CALLED_BACK
    ),
    Case(sp.stdtr, 3, Draw((3,), -0.1, 0.1), tier=CALLED_BACK),
    Case(present(_ufuncs, "_skewnorm_cdf"), (3,), 0.0, 1.0, (), dtypes=DOUBLE, tier=CALLED_BACK),
    Case(
        present(_ufuncs, "_cauchy_ppf _beta_ppf"),
        unit(3),
        1.5,
        2.0,
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(present(_ufuncs, "_beta_pdf"), unit(3), positive(), positive(3), tier=CALLED_BACK),
    Case(
        present(_ufuncs, "_binom_pmf _binom_cdf _binom_sf"),
        COUNTS,
        5,
        unit(3),
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(
        present(_ufuncs, "_nbinom_pmf"),
        COUNTS,
        positive(),
        unit(3),
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(
        present(_ufuncs, "_nbinom_cdf _nbinom_sf"),
        COUNTS,
        2.5,
        unit(3),
        dtypes=DOUBLE,
        tier=CALLED_BACK,
    ),
    Case(
        present(_ufuncs, "_binom_pmf"),
        at=[0.0],
        gradient=[5.0],
        call=lambda f, p: f(1, 5, p),
        tier=CALLED_BACK,
    ),
]
