"""Optics, filters and spectra."""

import numpy as np
from numpy.fft import fft2, fftfreq, fftshift, ifft2
from scipy import signal


def propagate(field, distance, wavelength, pitch):
    fx = fftfreq(field.shape[0], d=pitch)
    FX, FY = np.meshgrid(fx, fx, indexing="ij")
    H = np.exp(-1j * np.pi * wavelength * distance * (FX**2 + FY**2))
    return ifft2(fft2(field) * H)


def hologram_loss(phase, distance, target):
    n = len(phase)
    yy, xx = np.mgrid[:n, :n] - (n - 1) / 2
    aperture = xx**2 + yy**2 <= (n / 2) ** 2
    field = np.pad(aperture * np.exp(1j * phase), n // 2)
    image = np.abs(fftshift(propagate(field, distance, 0.633e-3, 0.02))) ** 2
    image /= image.sum()
    return np.linalg.norm(image - target, "fro")


def coating_reflectance(thickness_nm, indices, substrate=1.52):
    R = []
    for lam in np.linspace(450, 650, 9):
        M = np.eye(2, dtype=complex)
        for d, n in zip(thickness_nm, indices):
            delta = 2 * np.pi * n * d / lam
            M = M @ np.array(
                [[np.cos(delta), 1j * np.sin(delta) / n], [1j * n * np.sin(delta), np.cos(delta)]]
            )
        B, C = M @ [1, substrate]
        r = (B - C) / (B + C)
        R.append((r * r.conjugate()).real)
    return np.mean(R)


def output_error(b, a_tail, u, y):
    """Fit an IIR filter in time and, more lightly, in frequency."""
    a = np.concatenate(([1.0], a_tail))
    model = signal.lfilter(b, a, u)
    window = np.hanning(len(u))
    spectrum = lambda s: 20 * np.log10(np.abs(np.fft.rfft(s * window)) + 1e-3)  # noqa: E731
    in_time = np.mean((model - y) ** 2)
    in_frequency = np.std(spectrum(model) - spectrum(y))
    return in_time + 0.01 * in_frequency


def redshift_chi2(z, width, continuum, wave, flux, template_wave, template):
    shifted = np.interp(wave, template_wave * (1 + z), template)
    taps = np.arange(-6, 7)
    kernel = np.exp(-0.5 * (taps / width) ** 2)
    model = np.convolve(shifted, kernel / kernel.sum(), mode="same")
    model *= np.polyval(continuum, (wave - wave.mean()) / np.ptp(wave))
    model *= np.trapezoid(np.nan_to_num(flux), wave) / np.trapezoid(model, wave)
    return np.nansum((flux - model)[6:-6] ** 2)


def _hologram():
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 1, (8, 8)), 3.0, rng.dirichlet(np.ones(256)).reshape(16, 16)


def _coating():
    return np.array([95.0, 120.0, 70.0]), np.array([1.38, 2.1, 1.7])


def _recording():
    u = np.random.default_rng(1).normal(size=128)
    y = signal.lfilter([0.3, 0.2], [1, -0.7, 0.2], u)
    return np.array([0.2, 0.3, 0.05]), np.array([-0.5, 0.1]), u, y


def _galaxy():
    rest = np.linspace(380, 620, 173)
    wave = np.linspace(450, 600, 90)
    flux = 1 + np.exp(-(((wave - 533) / 5) ** 2))
    flux[40] = np.nan
    template = 1 + 1.5 * np.exp(-(((rest - 500) / 4) ** 2))
    return 0.0613, 1.4, np.array([0.1, -0.05, 1.0]), wave, flux, rest, template


CASES = [
    {"fn": hologram_loss, "args": _hologram, "argnums": (0, 1)},
    {"fn": coating_reflectance, "args": _coating, "argnums": (0, 1)},
    {"fn": output_error, "args": _recording, "argnums": (0, 1)},
    {"fn": redshift_chi2, "args": _galaxy, "argnums": (0, 1, 2)},
]
