import numpy as np
from rule_table import NATIVE, Case, Draw, positive, unit
from scipy import special as sp
from scipy.special import _ufuncs

from adcompiler._library import helpers, registry
from adcompiler._library.helpers import present
from adcompiler._library.scipy.special import bessel, complex_arguments, error_functions, records

registry.all_rules()  # which fills `records.PARTS`

DOUBLE = (np.float64,)
OF_DOUBLES = {"dtypes": DOUBLE, "tier": NATIVE}
OF_COMPLEX = {"dtypes": (np.complex128,), "tier": NATIVE}
WEIGHTS = np.array([0.5, 0.0, 2.0])
COUNTS = np.array([0, 2, 5])


def named(names):
    return present(sp, names)


def with_characteristic_value(f, x):
    value = (sp.pro_cv if f.__name__.startswith("pro") else sp.obl_cv)(1, 2, 0.8)
    return f(1, 2, 0.8, value, 3 * x if "rad" in f.__name__ else x)


def undone(cdf, place, *rest):
    def call(inverse, x):
        return inverse(*rest[:place], cdf(*rest[:place], x, *rest[place:]), *rest[place:])

    return call


CASES = [
    Case(named("voigt_profile"), (4,), positive(4), positive(), tier=NATIVE),
    Case(
        [error_functions.faddeeva_real, error_functions.faddeeva_imag], (3,), unit(3), dtypes=DOUBLE
    ),
    Case(
        [sp.wofz, sp.lambertw],
        positive(3),
        complex=True,
        covers=[_ufuncs._lambertw, complex_arguments.holomorphic],
        tier=NATIVE,
    ),
    Case(named("powm1"), positive(4), (4,), tier=NATIVE),
    Case(
        named("erf erfc expm1 erfcx erfi dawsn ndtr log_ndtr"),
        (4,),
        complex=True,
        tier=NATIVE,
    ),
    Case(
        named("expit log_expit softplus exp2 exp10 cbrt cosm1 exprel expi rgamma"),
        (4,),
        tier=NATIVE,
    ),
    Case(named("j0 j1 i0 i1 i0e i1e airy fresnel wrightomega"), (4,), tier=NATIVE),
    Case(
        named("gammaln gamma digamma loggamma log1p exp1 entr sici"),
        positive(3),
        tier=NATIVE,
    ),
    Case(named("y0 y1 k0 k1 k0e k1e"), positive(3), tier=NATIVE),
    Case(named("logit ndtri erfinv erfcinv ellipk ellipe"), unit(4), tier=NATIVE),
    Case(
        [sp.erfcx, sp.log_ndtr],
        Draw((3,), 45, 70),
        call=lambda f, x: f(x) + f(-x / 20),
        tier=NATIVE,
    ),
    Case([sp.log_ndtr, sp.ndtri_exp], Draw((3,), -200, -100), tier=NATIVE),
    Case(
        named("xlogy xlog1py beta betaln poch binom rel_entr kl_div huber pseudo_huber owens_t"),
        positive(2, 1),
        positive(3),
        tier=NATIVE,
    ),
    Case(named("boxcox boxcox1p inv_boxcox inv_boxcox1p"), positive(3), unit(), tier=NATIVE),
    Case(sp.binom, at=[2.0, 4.0], gradient=[-1 / 12, 1 / 12], tier=NATIVE),
    Case(sp.boxcox, at=[np.e, 0.0], gradient=[1 / np.e, 0.5], tier=NATIVE),
    Case(sp.xlogy, 0.0, (3,), call=lambda f, x, y: f(x, y) + y, tier=NATIVE),
    Case(sp.xlogy, at=[0.0, 2.0], gradient=[np.log(2), 0.0], tier=NATIVE),
    Case(named("log_expit softplus"), at=[[0.0]], gradient=[[0.5]], tier=NATIVE),
    Case(
        named("jv yv iv kv kve hyp0f1"),
        1.5,
        positive(3),
        complex=True,
        tier=NATIVE,
    ),
    Case(
        sp.ive,
        1.5,
        positive(3),
        complex=True,
        covers=[bessel.complex_ive],
        tier=NATIVE,
    ),
    Case(
        named("yn kn expn spherical_jn spherical_yn spherical_in spherical_kn"),
        2,
        positive(3),
        covers=present(_ufuncs, "_spherical_jn _spherical_yn _spherical_in _spherical_kn"),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(sp.polygamma, 2, positive(3), covers=[helpers.with_value], tier=NATIVE),
    Case(sp.zeta, 2.5, positive(3), covers=[_ufuncs._zeta], tier=NATIVE),
    Case(named("hyp1f1 hyperu"), 0.7, 1.9, positive(3), tier=NATIVE),
    Case(sp.hyp2f1, 0.7, 1.9, 2.2, unit(3), tier=NATIVE),
    Case(
        named("eval_legendre eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre"),
        COUNTS,
        (3,),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        named("eval_gegenbauer eval_genlaguerre"),
        COUNTS,
        1.5,
        (3,),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        sp.logsumexp,
        (2, 3),
        axis=[None, 1],
        keepdims=[False, True],
        b=[None, WEIGHTS],
        tier=NATIVE,
    ),
    Case(
        sp.logsumexp,
        (2, 3),
        (3,),
        call=lambda f, a, b: f(a, 1, b, return_sign=True)[0],
        tier=NATIVE,
    ),
    Case(sp.logsumexp, at=[[1e3, 1e3, -np.inf]], gradient=[[0.5, 0.5, 0.0]], tier=NATIVE),
    Case([sp.softmax, sp.log_softmax], (2, 3), axis=[None, 0], tier=NATIVE),
    Case(
        named("gammainc gammaincc chdtr chdtrc pdtr pdtrc stdtr"),
        3.0,
        positive(3),
        tier=NATIVE,
    ),
    Case(
        named("betainc betaincc fdtr fdtrc"),
        2.0,
        3.5,
        unit(3),
        tier=NATIVE,
    ),
    Case(named("gammaincinv gammainccinv stdtrit"), 2.5, unit(3), tier=NATIVE),
    Case(sp.betaincinv, 2.5, 1.5, unit(3), tier=NATIVE),
    Case(
        sp.gammainc,
        Draw((4,), 0.3, 30),
        Draw((4,), 0.3, 30),
        order=1,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(sp.betainc, positive(4), positive(), unit(4), order=1, dtypes=DOUBLE, tier=NATIVE),
    Case(sp.stdtr, positive(), np.array([-2, 0, 0.05, 1]), order=1, dtypes=DOUBLE, tier=NATIVE),
    Case(sp.stdtr, 3, Draw((3,), -0.1, 0.1), tier=NATIVE),
    Case(
        present(_ufuncs, "_skewnorm_ppf _skewnorm_isf"), unit(3), (), positive(), (), **OF_DOUBLES
    ),
    Case(
        present(_ufuncs, "_invgauss_ppf _invgauss_isf"),
        unit(3),
        positive(),
        positive(),
        **OF_DOUBLES,
    ),
    Case(present(_ufuncs, "_cosine_cdf _cosine_invcdf"), unit(3), **OF_DOUBLES),
    Case(present(_ufuncs, "_skewnorm_cdf"), (3,), 0.0, 1.0, (), dtypes=DOUBLE, tier=NATIVE),
    Case(
        present(_ufuncs, "_cauchy_ppf _cauchy_isf _beta_ppf"),
        unit(3),
        1.5,
        2.0,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(present(_ufuncs, "_beta_pdf"), unit(3), positive(), positive(3), tier=NATIVE),
    Case(
        present(_ufuncs, "_binom_pmf _binom_cdf _binom_sf"),
        COUNTS,
        5,
        unit(3),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        present(_ufuncs, "_nbinom_pmf"),
        COUNTS,
        positive(),
        unit(3),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        present(_ufuncs, "_nbinom_cdf _nbinom_sf"),
        COUNTS,
        2.5,
        unit(3),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        present(_ufuncs, "_binom_pmf"),
        at=[0.0],
        gradient=[5.0],
        call=lambda f, p: f(1, 5, p),
        tier=NATIVE,
    ),
    Case(named("hankel1 hankel2 hankel1e hankel2e"), 1.5, positive(3), complex=True, tier=NATIVE),
    Case(named("hankel1 hankel2e"), (), positive(), order=1, **OF_DOUBLES),
    Case(named("jv yv iv kv"), (2,), positive(2), order=1, dtypes=DOUBLE, tier=NATIVE),
    Case(
        named("spherical_jn spherical_yn spherical_in"),
        1,
        Draw((2,), -3, -1),
        derivative=[True, False],
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    # SciPy's values are too rough for differences.
    Case(sp.itairy, at=[1.0], call=lambda f, x: f(x)[3], gradient=[sp.airy(-1.0)[2]], tier=NATIVE),
    Case(
        [sp.gamma, sp.digamma, sp.rgamma],
        Draw((3,), -2.9, 2),
        dtypes=(np.complex128,),
        tier=NATIVE,
    ),
    Case(sp.spherical_kn, 1, Draw((2,), -3, -1), dtypes=DOUBLE, tier=NATIVE),
    Case(named("jvp yvp ivp kvp"), 1.5, positive(2), n=[1, 2], dtypes=DOUBLE, tier=NATIVE),
    Case(sp.zeta, Draw((4,), -4, 0.5), covers=[_ufuncs._riemann_zeta], dtypes=DOUBLE, tier=NATIVE),
    Case(
        present(_ufuncs, "_ncx2_pdf _ncx2_sf chndtr"),
        positive(2),
        positive(),
        call=lambda f, x, nc: f(x, 3.0, nc),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    *(
        Case(named(names), *arguments, order=1, dtypes=DOUBLE, covers=records.PARTS, tier=NATIVE)
        for names, *arguments in [
            ("sindg cosdg tandg cotdg spence shichi zetac ellipkm1 kolmogorov kolmogi", unit(2)),
            ("ber bei ker kei berp beip kerp keip airye", positive(2)),
            ("itj0y0 iti0k0 it2j0y0 it2i0k0 itstruve0 itmodstruve0 it2struve0", positive(2)),
            ("jve yve struve modstruve pbdv pbvv pbwa", 1.5, positive(2)),
            ("agm ellipkinc ellipeinc ellipj elliprc tklmbda chdtri", positive(2), unit(2)),
            ("radian elliprd elliprf elliprg nrdtrisd", positive(2), unit(2), positive()),
            ("gdtr gdtrc gdtrix betainccinv fdtri", positive(2), positive(), unit(2)),
            ("chdtriv stdtridf", Draw((2,), 0.75, 0.8), Draw((), 1, 1.2)),
            ("gdtria gdtrib btdtria btdtrib", unit(2), unit(), unit(2)),
            ("nrdtrimn", unit(2), positive(), (2,)),
            ("elliprj", positive(), positive(), positive(), positive(2)),
            (
                "pdtri eval_chebyc eval_chebys eval_sh_chebyt eval_sh_chebyu eval_sh_legendre",
                3,
                unit(2),
            ),
            (
                "bdtr bdtrc bdtri nbdtr nbdtrc nbdtri lpmv wright_bessel log_wright_bessel",
                2,
                5,
                unit(2),
            ),
            ("eval_jacobi eval_sh_jacobi", 3, 2.5, 1.5, unit(2)),
            ("mathieu_cem mathieu_sem mathieu_modcem1 mathieu_modsem1", 2, 1.5, unit(2)),
            ("mathieu_modcem2 mathieu_modsem2", 2, 1.5, unit(2)),
        ]
    ),
    Case(named("erf erfc erfcx erfi dawsn exp1 expi gamma loggamma"), positive(), **OF_COMPLEX),
    Case(named("jv yv iv kv kve spherical_jn spherical_kn"), COUNTS, positive(2, 1), **OF_COMPLEX),
    Case([sp.nctdtr, sp.nctdtrit], 3.5, (3,), unit(3), **OF_DOUBLES),
    Case([_ufuncs._nct_pdf, _ufuncs._nct_sf], (3,), 0.7, (), **OF_DOUBLES),
    Case([sp.ncfdtr, sp.ncfdtri], 3, 4.5, positive(3), unit(3), **OF_DOUBLES),
    Case([_ufuncs._ncf_pdf, _ufuncs._ncf_sf], Draw((3,), 0.2, 9), 3, 4.5, positive(), **OF_DOUBLES),
    Case(sp.chndtrix, unit(3), 2.5, positive(), **OF_DOUBLES),
    Case([sp.smirnov, sp.smirnovi], 5, unit(3), order=1, **OF_DOUBLES),
    Case(sp.kelvin, positive(3), **OF_DOUBLES),
    Case(named("pro_ang1 obl_ang1"), 1, 2, 0.8, unit(2), **OF_DOUBLES),
    Case(named("pro_rad1 obl_rad1 pro_rad2 obl_rad2"), 1, 2, 0.8, Draw((2,), 2, 3), **OF_DOUBLES),
    Case(
        named("pro_ang1_cv obl_ang1_cv pro_rad1_cv obl_rad1_cv pro_rad2_cv obl_rad2_cv"),
        Draw((2,), 0.7, 0.9),
        call=with_characteristic_value,
        **OF_DOUBLES,
    ),
    Case(named("modfresnelp modfresnelm"), positive(2), tier=NATIVE),
    # In their parameters
    *(
        Case(named(names), *arguments, is_costly=True, **OF_DOUBLES)
        for names, *arguments in [
            ("hyp0f1 struve modstruve pbdv pbvv pbwa eval_laguerre", positive(), positive(2)),
            ("hyp1f1 hyperu eval_genlaguerre", (), positive(), positive(2)),
            ("hyp2f1", (), (), positive(), Draw((2,), -3, 0.8)),
            ("eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys", positive(), unit(2)),
            ("eval_jacobi eval_sh_jacobi", 3, Draw((), 3, 4), positive(), Draw((2,), -1, 1)),
            ("eval_gegenbauer eval_genlaguerre", COUNTS, positive(), (3,)),
            ("lpmv", 1, Draw((), 2, 3), unit(2)),
            ("wright_bessel log_wright_bessel besselpoly", positive(), positive(), positive(2)),
            ("mathieu_a mathieu_b", 3, Draw((2,), -9, 9)),
            ("mathieu_cem mathieu_sem mathieu_modcem1 mathieu_modsem2", 2, positive(), unit(2)),
            ("pro_cv obl_cv", 1, 2, positive(2)),
            ("pro_ang1 obl_ang1", 1, 3, positive(), unit(2)),
            ("pro_rad1 obl_rad1 pro_rad2 obl_rad2", 1, 2, Draw((), 1, 2), Draw((2,), 2.2, 3.5)),
            ("chndtr nctdtr", positive(), positive(), positive(2)),
            ("ncfdtr", positive(), positive(), positive(), positive(2)),
            ("pdtrik", unit(2), Draw((), 4, 5)),
            ("bdtrik nbdtrik", unit(2), Draw((), 8, 9), Draw((), 0.4, 0.5)),
            ("bdtrin nbdtrin", Draw((), 4, 5), unit(2), unit()),
            ("fdtridfd", 3.0, Draw((2,), 0.6, 0.8), Draw((), 2.5, 3)),
            ("chndtridf", Draw((), 9, 20), Draw((2,), 0.1, 0.7), positive()),
            ("chndtrinc", Draw((), 9, 20), positive(), unit(2)),
        ]
    ),
    # SciPy's searches are too rough for differences, but each undoes its distribution function.
    *(
        Case(
            inverse,
            at=[3.0],
            gradient=[1.0],
            rtol=2e-3,
            call=undone(cdf, place, *rest),
            **OF_DOUBLES,
        )
        for inverse, cdf, place, *rest in [
            (sp.ncfdtridfn, sp.ncfdtr, 0, 9.0, 4.0, 2.0),
            (sp.ncfdtridfd, sp.ncfdtr, 1, 3.0, 2.0, 2.5),
            (sp.ncfdtrinc, sp.ncfdtr, 2, 3.0, 9.0, 3.0),
            (sp.nctdtridf, sp.nctdtr, 0, 1.0, 2.0),
            (sp.nctdtrinc, sp.nctdtr, 1, 4.0, 2.0),
        ]
    ),
]
