import numpy as np
from rule_table import NATIVE, Case, Draw, positive
from scipy import fft, ndimage, signal
from scipy.ndimage import _nd_image

from adcompiler._library.scipy import fft as scipy_fft
from adcompiler._library.scipy.signal import filters as scipy_signal

DOUBLE = (np.float64,)
MODES = ["same", "full", "valid"]
IMAGE_MODES = "constant nearest mirror reflect wrap grid-wrap grid-constant".split()
LOW_PASS = signal.butter(3, 0.3, output="sos")
STABLE = Draw((3,), -0.4, 0.4, then=lambda a: a + [2, 0, 0])
SECTIONS = Draw((2, 6), -0.4, 0.4)


def named(names):
    return [getattr(fft, name) for name in names.split()]


def with_sections(f, sos, x, *zi):
    return f(np.where(np.arange(6) == 3, 1, sos), x, -1, *zi)


def typed_row(*args, **options):
    return Case(*args, dtypes=DOUBLE, tier=NATIVE, is_costly=True, **options)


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
        tier=NATIVE,
    ),
    Case([fft.dct, fft.idct], (2, 5), n=[2, 6], norm="ortho", orthogonalize=False, tier=NATIVE),
    Case(fft.dst, (4,), complex=True, tier=NATIVE),
    Case(named("dctn idctn dstn idstn"), (3, 4), s=[None, (2, 5)], tier=NATIVE),
    Case(
        [signal.convolve, signal.correlate, signal.fftconvolve, signal.oaconvolve],
        (7,),
        (4,),
        mode=MODES,
        complex=True,
        covers=[scipy_signal.overlap],
        tier=NATIVE,
    ),
    Case(
        [signal.convolve, signal.correlate],
        (2, 3),
        (4, 4),
        mode=MODES,
        method=["direct", "fft"],
        tier=NATIVE,
    ),
    Case(signal.fftconvolve, (3, 6), (1, 2), mode=MODES, axes=1, tier=NATIVE),
    Case(
        signal.fftconvolve,
        (1, 6),
        (3, 2),
        mode=MODES,
        axes=[1, None],
        tier=NATIVE,
    ),
    Case(
        [signal.convolve2d, signal.correlate2d],
        (5, 4),
        (2, 3),
        mode=MODES,
        boundary=["fill", "wrap", "symm"],
        dtypes=DOUBLE,
        covers=[scipy_signal.planar],
        tier=NATIVE,
    ),
    Case([signal.convolve2d, signal.correlate2d], (2, 3), (4, 4), mode=MODES, tier=NATIVE),
    Case(
        [signal.convolve2d, signal.correlate2d],
        (4, 4),
        (2, 3),
        mode="same",
        complex=True,
        tier=NATIVE,
    ),
    Case(signal.convolve2d, (3, 3), (2, 2), fillvalue=0.5, tier=NATIVE),
    Case(
        signal.lfilter,
        (4,),
        STABLE,
        (6, 2),
        axis=0,
        complex=True,
        covers=[scipy_signal.filtered],
        tier=NATIVE,
    ),
    Case(signal.lfilter, (4,), STABLE, (2, 6), -1, (2, 3), tier=NATIVE),
    Case(signal.lfilter, (4,), STABLE, (2,), -1, (3,), tier=NATIVE),
    Case(signal.lfilter, (3,), 2.0, (5,), tier=NATIVE),
    Case(signal.sosfilt, SECTIONS, (6,), call=with_sections, tier=NATIVE),
    Case(signal.sosfilt, SECTIONS, (6,), (2, 2), call=with_sections, tier=NATIVE),
    Case(signal.filtfilt, (2,), STABLE, (12,), dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(
        [ndimage.correlate, ndimage.convolve],
        (4, 5),
        (2, 3),
        mode=["reflect", "constant", "nearest", "mirror", "wrap"],
        dtypes=DOUBLE,
        covers=[_nd_image.correlate],
        tier=NATIVE,
    ),
    Case(
        ndimage.correlate1d,
        (5, 2),
        (4,),
        axis=0,
        origin=[0, -1],
        covers=[_nd_image.correlate1d],
        tier=NATIVE,
    ),
    Case(signal.upfirdn, (4,), (5, 2), up=[3, 1], down=2, axis=0, complex=True, tier=NATIVE),
    Case(ndimage.convolve1d, (2, 5), (4,), origin=[0, 1], mode="constant", cval=0.5, tier=NATIVE),
    Case(
        [ndimage.sobel, ndimage.prewitt, ndimage.laplace],
        (3, 4),
        mode=["reflect", "constant"],
        tier=NATIVE,
    ),
    Case(
        ndimage.gaussian_filter1d,
        (5, 2),
        Draw((), 0.7, 0.8),
        0,
        keywords={"order": [0, 1, 2]},
        tier=NATIVE,
    ),
    Case(ndimage.uniform_filter1d, (2, 5), 4, origin=1, tier=NATIVE),
    Case(
        [ndimage.maximum_filter, ndimage.minimum_filter, ndimage.median_filter],
        (4, 5),
        size=[2, (1, 3)],
        tier=NATIVE,
    ),
    Case(signal.lfilter_zi, (2,), STABLE, dtypes=DOUBLE, tier=NATIVE),
    Case(ndimage.gaussian_filter, (4, 5), 0.8, tier=NATIVE),
    Case(
        ndimage.uniform_filter, positive(4, 5), 2, covers=[_nd_image.uniform_filter1d], tier=NATIVE
    ),
    typed_row(signal.fftconvolve, (70,), (55,), mode=MODES),
    typed_row(signal.sosfiltfilt, LOW_PASS, (2, 15)),
    typed_row(signal.sosfilt_zi, SECTIONS, call=lambda f, sos: f(sos + [0, 0, 0, 2, 0, 0])),
    typed_row(signal.detrend, (5, 2), 0, "linear", complex=True),
    typed_row(signal.savgol_filter, (2, 9), 5, 3, deriv=[0, 2], delta=0.5, mode=["interp", "wrap"]),
    typed_row(signal.resample, (6, 2), num=[4, 5, 6, 9]),
    typed_row(signal.medfilt, (4, 5)),
    typed_row(signal.hilbert, (5, 2), N=[None, 6], axis=0),
    typed_row(signal.freqz, (3,), STABLE, worN=[4, np.array([0.3, 1.0])], fs=5.0),
    typed_row(signal.get_window, (6,), call=lambda f, x: x * f("blackman", 6) + f("hamming", 6)),
    typed_row(signal.welch, (13, 2), 2.0, nperseg=[4, 5], axis=0, detrend=["constant", "linear"]),
    typed_row(signal.csd, (13,), (13,), window=np.arange(1.0, 5), nfft=7, scaling="spectrum"),
    typed_row(signal.periodogram, (2, 6), 3.0),
    typed_row([signal.spectrogram, signal.stft], (2, 21), 2.0, nperseg=[9, 10]),
    typed_row(signal.stft, (21,), nperseg=6, noverlap=2, boundary=None, padded=[True, False]),
    typed_row([ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude], (4, 5), 0.6),
    typed_row(ndimage.rank_filter, (4, 5), -2, 2),
    typed_row(ndimage.percentile_filter, (4, 5), 30, 3, mode="nearest"),
    typed_row(
        ndimage.map_coordinates,
        (20,),
        Draw((1, 12), -45, 65),
        mode=IMAGE_MODES,
        keywords={"order": [3, 1]},
        cval=0.5,
        covers=[_nd_image.geometric_transform, _nd_image.spline_filter1d],
    ),
    typed_row(ndimage.map_coordinates, (4, 5), Draw((2, 6), -1, 5), keywords={"order": [1, 0, 2]}),
    typed_row(ndimage.shift, (4, 5), (2,), None, 1, "nearest", covers=[_nd_image.zoom_shift]),
    typed_row(ndimage.zoom, (4, 3), 1.7, None, 1),
    typed_row(ndimage.affine_transform, (4, 5), (2, 2), (2,), mode="mirror"),
    typed_row(ndimage.rotate, (4, 5), Draw((), 18, 20), reshape=[True, False]),
    typed_row([ndimage.maximum_filter1d, ndimage.minimum_filter1d], (4, 5), 4, 0, origin=1),
    typed_row([ndimage.median_filter, ndimage.maximum_filter], (4, 5), footprint=np.eye(3)[1:]),
    typed_row(
        [ndimage.grey_dilation, ndimage.grey_erosion],
        (4, 5),
        None,
        np.eye(3)[1:],
        Draw((2, 3), 0, 0.01),
        origin=(0, 1),
    ),
    typed_row([ndimage.grey_opening, ndimage.morphological_gradient], (4, 5), 2),
    typed_row(signal.convolve, (70,), (55,), mode=MODES),
    typed_row(signal.butter, 3, Draw((), 0.2, 0.4), btype=["low", "high"]),
    typed_row(signal.firwin, 7, Draw((), 0.2, 0.4), window=["hamming", ("kaiser", 4.0)]),
    typed_row(
        [signal.butter, signal.bessel],
        (9,),
        call=lambda f, x: signal.sosfilt(f(3, [1.0, 2.0], "band", fs=10, output="sos"), x),
    ),
    typed_row(signal.resample_poly, (9, 2), 3, 2),
    typed_row(signal.decimate, (30,), 2, ftype=["iir", "fir"]),
]
