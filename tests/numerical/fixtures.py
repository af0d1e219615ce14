"""Writes fixtures.npz: inputs, and what NumPy, SciPy and PyTorch make of them."""

from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.special
import torch

rng = np.random.default_rng(0)
arrays = {}


def keep(prefix, **values):
    arrays.update({f"{prefix} {name}": np.asarray(value) for name, value in values.items()})


def draw(kind, *sizes):
    """Multiples of 1/64, which every float type holds and which compress well."""
    part = lambda: rng.integers(-128, 129, sizes) / 64
    return part() + 1j * part() if kind == "complex" else part()


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def each(function, *batches):
    return [function(*matrices) for matrices in zip(*batches)]


for kind in ["real", "complex"]:
    # Plain loops take sides up to 12, and faer the others.
    for side in [1, 3, 13]:
        a, b = draw(kind, 2, side, side) + 2 * np.eye(side), draw(kind, 2, side, 2)
        positive = a @ adjoint(a) + side * np.eye(side)
        diagonal = a + 8 * np.eye(side)
        sign, logarithm = np.linalg.slogdet(a)
        keep(f"{kind} {side}", a=a, b=b, positive=positive, diagonal=diagonal, solve=np.linalg.solve(a, b),
             inverse=np.linalg.inv(a), det=np.linalg.det(a), sign=sign, logarithm=logarithm,
             lower=np.linalg.solve(np.tril(diagonal), b), upper=np.linalg.solve(np.triu(diagonal), b),
             cholesky=np.linalg.cholesky(positive), eigenvalues=np.linalg.eigvalsh(a))
    for name, a in {
        "tall": draw(kind, 2, 5, 3), "wide": draw(kind, 2, 3, 5), "large": draw(kind, 1, 17, 14),
        "deficient": draw(kind, 2, 6, 2) @ draw(kind, 2, 2, 4), "zero": 0 * draw(kind, 1, 3, 3),
    }.items():
        b = draw(kind, *a.shape[:2], 2)
        p, l, u = zip(*each(scipy.linalg.lu, a))
        keep(f"{kind} {name}", a=a, b=b, p=p, l=l, u=u, values=np.linalg.svdvals(a),
             lstsq=each(lambda a, b: np.linalg.lstsq(a, b)[0], a, b))

    x = draw(kind, 3, 7, 6)
    keep(f"{kind} signal", x=x, fft0=np.fft.fft(x, axis=0), fft1=np.fft.fft(x, axis=1), fft2=np.fft.fft2(x),
         ifft=np.fft.ifft(x), ifft2=np.fft.ifft2(x), outer=np.fft.fftn(x, axes=(0, 2)), ifftn=np.fft.ifftn(x))

x, z = arrays["real signal x"], arrays["complex signal x"]
keep("half", even=np.fft.rfft(x), odd=np.fft.rfft(x, axis=1), both=np.fft.rfft2(x), cut=np.fft.irfft(z, 7, axis=1),
     padded=np.fft.irfft(z, 14), back=np.fft.irfft2(z, (7, 10)), frequencies=np.fft.fftfreq(6, 0.25))

x = np.array([0.0, 1e-20, 1e-4, 0.25, 0.5, 0.875, 1, 1.5, 2, 2.75, 9.5, 30.25, 1e6, np.inf, np.nan])
x = np.concatenate([x, -x[:-3] * 1.0625, [-np.inf]]).astype("f4").astype("f8")
y = np.roll(x, 5)
with np.errstate(all="ignore"):
    keep("function", x=x, y=y, asin=np.arcsin(x), acos=np.arccos(x), atan=np.arctan(x), sinh=np.sinh(x),
         cosh=np.cosh(x), asinh=np.arcsinh(x), acosh=np.arccosh(x), atanh=np.arctanh(x), log10=np.log10(x),
         cbrt=np.cbrt(x), trunc=np.trunc(x), erfc=scipy.special.erfc(x), is_finite=np.isfinite(x),
         lgamma=torch.lgamma(torch.tensor(x)), digamma=scipy.special.digamma(x), atan2=np.arctan2(x, y),
         hypot=np.hypot(x, y))

z, w = draw("complex", 4, 5) + (1 + 1j) / 128, draw("complex", 4, 5) + (1 + 1j) / 128
keep("complex", z=z, w=w)
for name, function in {
    "sqrt": torch.sqrt, "rsqrt": torch.rsqrt, "recip": torch.reciprocal, "exp": torch.exp, "exp2": torch.exp2,
    "expm1": torch.expm1, "ln": torch.log, "log2": torch.log2, "log10": torch.log10, "ln_1p": torch.log1p,
    "sin": torch.sin, "cos": torch.cos, "tan": torch.tan, "sinh": torch.sinh, "cosh": torch.cosh, "tanh": torch.tanh,
    "asin": torch.asin, "acos": torch.acos, "atan": torch.atan, "asinh": torch.asinh, "acosh": torch.acosh,
    "atanh": torch.atanh, "square": torch.square, "conj": torch.conj, "abs": torch.abs, "angle": torch.angle,
    "re": torch.real, "im": torch.imag, "times": lambda z: z * torch.tensor(w), "over": lambda z: torch.tensor(w) / z,
    "power": lambda z: z ** torch.tensor(w), "exponent": lambda z: torch.tensor(w) ** z,
    "product": lambda z: z @ torch.tensor(w).conj().T, "sum": lambda z: z.sum(0), "mean": lambda z: z.mean(1),
    "prod": lambda z: z.prod(1), "cumsum": lambda z: z.cumsum(1), "cumprod": lambda z: z.cumprod(1),
    "gather": lambda z: z[[3, 0, 3]], "phase": lambda z: torch.exp(2j * z.real) * z - 1j,
}.items():
    leaf = torch.tensor(z, requires_grad=True)
    value = function(leaf)
    (value * (0.5 - 2j)).real.square().sum().backward()
    keep(f"complex {name}", value=value.detach().resolve_conj(), gradient=leaf.grad.resolve_conj())

x = rng.integers(-6, 7, (4, 9)) / 2
counts, edges = np.histogram(x, 5)
values, inverse, repeats = np.unique(x, return_inverse=True, return_counts=True)
keep("sample", x=x, median=np.median(x, 0), median_all=np.median(x), quantile=np.quantile(x, 0.3, 1), counts=counts,
     edges=edges, ranged=np.histogram(x, 4, (-1, 2))[0], uneven=np.histogram(x, [-2, 0, 0.5, 3])[0], values=values,
     inverse=inverse, repeats=repeats, bincount=np.bincount(np.abs(2 * x).astype(int).ravel(), minlength=9),
     nonzero=np.argwhere(x), roll=np.roll(x, -11, 1), repeat=np.repeat(x, 3, 0), diff=np.diff(x, axis=1))

np.savez_compressed(Path(__file__).with_suffix(".npz"), **arrays)
