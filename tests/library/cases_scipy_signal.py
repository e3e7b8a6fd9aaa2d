import numpy as np
from rule_table import CALLED_BACK, NATIVE, Case, Draw, positive
from scipy import fft, ndimage, signal
from scipy.ndimage import _nd_image

from adcompiler._library.scipy import fft as scipy_fft
from adcompiler._library.scipy import signal as scipy_signal

DOUBLE = (np.float64,)
MODES = ["same", "full", "valid"]
STABLE = Draw((3,), -0.4, 0.4, then=lambda a: a + [2, 0, 0])
SECTIONS = Draw((2, 6), -0.4, 0.4)


def named(names):
    return [getattr(fft, name) for name in names.split()]


def with_sections(f, sos, x, *zi):
    return f(np.where(np.arange(6) == 3, 1, sos), x, -1, *zi)


CASES = [
    Case(named("fft ifft irfft hfft"), (2, 5), n=[None, 4], complex=True, tier=NATIVE),
    Case(named("rfft ihfft"), (5, 2), axis=0, norm=[None, "ortho"], tier=NATIVE),
    Case(
        named("fftn ifftn rfftn irfftn fft2 ifft2 rfft2 irfft2"),
        (2, 3, 4),
        s=[None, (4, 3)],
        tier=NATIVE,
    ),
    Case(
        named("dct idct dst idst"),
        (5, 2),
        axis=0,
        keywords={"type": [1, 2, 3, 4]},
        norm=[None, "ortho"],
        dtypes=DOUBLE,
        covers=[scipy_fft.trigonometric],
        tier={NATIVE: 8, CALLED_BACK: 24},
    ),
    Case(fft.dct, (2, 5), n=[3, 7], norm="ortho", orthogonalize=False, tier=CALLED_BACK),
    Case(fft.dst, (4,), complex=True, tier=CALLED_BACK),
    Case(
        named("dctn idctn dstn idstn"), (3, 4), s=[None, (2, 5)], tier={NATIVE: 2, CALLED_BACK: 6}
    ),
    Case(
        [signal.convolve, signal.correlate, signal.fftconvolve, signal.oaconvolve],
        (7,),
        (4,),
        mode=MODES,
        complex=True,
        covers=[scipy_signal.overlap],
        tier=CALLED_BACK,
    ),
    Case(
        [signal.convolve, signal.correlate],
        (2, 3),
        (4, 4),
        mode=MODES,
        method=["direct", "fft"],
        tier=CALLED_BACK,
    ),
    Case(signal.fftconvolve, (3, 6), (1, 2), mode=MODES, axes=1, tier=CALLED_BACK),
    Case(signal.fftconvolve, (1, 6), (3, 2), mode=MODES, axes=[1, None], tier=CALLED_BACK),
    Case(
        [signal.convolve2d, signal.correlate2d],
        (5, 4),
        (2, 3),
        mode=MODES,
        boundary=["fill", "wrap", "symm"],
        dtypes=DOUBLE,
        covers=[scipy_signal.planar],
        tier={CALLED_BACK: 6},
    ),
    Case([signal.convolve2d, signal.correlate2d], (2, 3), (4, 4), mode=MODES, tier=CALLED_BACK),
    Case(
        [signal.convolve2d, signal.correlate2d],
        (4, 4),
        (2, 3),
        mode="same",
        complex=True,
        tier=CALLED_BACK,
    ),
    Case(signal.convolve2d, (3, 3), (2, 2), fillvalue=0.5, tier=CALLED_BACK),
    Case(
        signal.lfilter,
        (4,),
        STABLE,
        (6, 2),
        axis=0,
        complex=True,
        covers=[scipy_signal.filtered],
        tier=CALLED_BACK,
    ),
    Case(signal.lfilter, (4,), STABLE, (2, 6), -1, (2, 3)),
    Case(signal.lfilter, (4,), STABLE, (2,), -1, (3,)),
    Case(signal.lfilter, (3,), 2.0, (5,), tier=CALLED_BACK),
    Case(signal.sosfilt, SECTIONS, (6,), call=with_sections, tier=CALLED_BACK),
    Case(signal.sosfilt, SECTIONS, (6,), (2, 2), call=with_sections),
    Case(signal.filtfilt, (2,), STABLE, (12,), dtypes=DOUBLE, order=1),
    Case(
        [ndimage.correlate, ndimage.convolve],
        (4, 5),
        (2, 3),
        mode=["reflect", "constant", "nearest", "mirror", "wrap"],
        dtypes=DOUBLE,
        covers=[_nd_image.correlate],
    ),
    Case(ndimage.correlate1d, (5, 2), (4,), axis=0, origin=[0, -1], covers=[_nd_image.correlate1d]),
    Case(ndimage.gaussian_filter, (4, 5), 0.8),
    Case(ndimage.uniform_filter, positive(4, 5), 2, covers=[_nd_image.uniform_filter1d]),
]
