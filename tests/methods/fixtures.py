"""Writes fixtures.json: what NumPy and PyTorch give for each operation in table.rs, and how NumPy prints."""

import json
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

warnings.simplefilter("ignore")
NAMES = {"float32": "f32", "float64": "f64", "float16": "f16", "int8": "i8", "uint8": "u8", "int32": "i32", "int64": "i64"}


def by_torch(function, x, *more, **options):
    return function(torch.from_numpy(np.array(x)), *more, **options).numpy()


def changed(x, change):
    copy = np.array(x)
    change(copy)
    return copy


def assigned(x, where, value):
    return changed(x, lambda z: z.__setitem__(where, value))


def any_rank(x, y):
    positive, n, m = abs(x) + np.float32(0.5), (x * 4).astype(np.int32), (y * 4).astype(np.int32) * 2 + 1
    p, q, edges = x > 0, y < 0.5, np.float32([-1, 0, 0, 0.75])
    line = np.atleast_1d(x)

    def along(function):
        return function(line).reshape(x.shape)

    def truncated(a, b):
        return (a - np.fmod(a, b)) // b

    def variance(z):
        return z.var(-1, keepdims=True)

    def centre(z):
        return z - z.mean(-1, keepdims=True)

    return dict(
        add=lambda: x + y, sub=lambda: x - y, mul=lambda: x * y, div=lambda: x / positive, rem=lambda: np.fmod(x, positive),
        neg=lambda: -x, scalar_right=lambda: (x + 1) * 0.5 - 2, scalar_left=lambda: 1 - 2 / positive,
        scalar_rem=lambda: np.fmod(3, positive), lend_left=lambda: np.exp(x) - y, lend_right=lambda: x - np.exp(y),
        in_place=lambda: np.fmod(((x + y) * 3 - y) / positive, 2),
        int_arithmetic=lambda: truncated(n * m - 3, m) + np.fmod(n, m), int_pow=lambda: n**2, int_abs=lambda: 7 - abs(n),
        abs=lambda: abs(x), sign=lambda: np.sign(x), square=lambda: x * x, floor=lambda: np.floor(x), ceil=lambda: np.ceil(x),
        round=lambda: np.round(x), relu=lambda: by_torch(F.relu, x), sqrt=lambda: np.sqrt(x), rsqrt=lambda: positive**-0.5,
        recip=lambda: 1 / positive, exp=lambda: np.exp(x), exp2=lambda: np.exp2(x), expm1=lambda: np.expm1(x),
        ln=lambda: np.log(positive), log2=lambda: np.log2(positive), ln_1p=lambda: np.log1p(positive), sin=lambda: np.sin(x),
        cos=lambda: np.cos(x), tan=lambda: np.tan(x), tanh=lambda: np.tanh(x), erf=lambda: by_torch(torch.erf, x),
        sigmoid=lambda: by_torch(F.sigmoid, x), swish=lambda: by_torch(F.silu, x), softplus=lambda: by_torch(F.softplus, x),
        gelu=lambda: by_torch(F.gelu, x), gelu_tanh=lambda: by_torch(F.gelu, x, approximate="tanh"),
        leaky_relu=lambda: by_torch(F.leaky_relu, x, 0.1), inv_pow=lambda: 100**-x, pow=lambda: positive**y,
        minimum=lambda: np.minimum(x, y), maximum=lambda: np.maximum(x, 0.25), clamp=lambda: np.clip(x, -0.5, positive * 0.5),
        is_nan=lambda: np.isnan(np.sqrt(x)), eq=lambda: x == y, ne=lambda: x != y, lt=lambda: x < y, le=lambda: x <= 0.25,
        gt=lambda: n > 0, ge=lambda: x >= y, logic=lambda: (p & q) | ~p ^ q, logic_in_place=lambda: (p ^ q) | (x > 1),
        any=lambda: p.any(), all=lambda: (x > -1.9).all(), any_axis=lambda: p.any(-1), all_keepdim=lambda: p.all(-1, keepdims=True),
        select=lambda: np.where(p, x, 9), masked_fill=lambda: np.where(q, -7, x), masked_select=lambda: np.array(x)[q],
        allclose=lambda: [np.allclose(x, x * 1.001, 1e-2, 0), np.allclose(x, x + 0.1, 1e-2, 1e-2), np.allclose(x, y, 0, 9)],
        to_f64=lambda: x.astype(np.float64), to_f16=lambda: (x / 3).astype(np.float16),
        to_bf16=lambda: by_torch(lambda z: z.bfloat16().float(), x / 3), to_i8=lambda: x.astype(np.int8),
        to_u8=lambda: n.astype(np.uint8), to_i64=lambda: x.astype(np.int64), to_bool=lambda: x.astype(bool),
        half_sum=lambda: x.astype(np.float16) + 0.5, sum_all=lambda: x.sum(), mean_all=lambda: x.mean(),
        prod_all=lambda: (x * 0.1 + 1).prod(), max_all=lambda: x.max(), min_all=lambda: x.min(), argmax_all=lambda: x.argmax(),
        argmin_all=lambda: x.argmin(), var_all=lambda: x.var(), std_all=lambda: x.std(ddof=1), norm_all=lambda: np.linalg.norm(x.ravel()),
        logsumexp_all=lambda: by_torch(torch.logsumexp, x.ravel(), 0), int_sum=lambda: n.sum(-1, dtype=np.int32),
        softmax=lambda: by_torch(F.softmax, x, -1), log_softmax=lambda: by_torch(F.log_softmax, x, -1),
        cumsum=lambda: by_torch(torch.cumsum, x, -1), centred=lambda: x - x.max(-1, keepdims=True), mean_norm=lambda: along(centre),
        std_norm=lambda: along(lambda z: z / np.sqrt(variance(z) + 0.1)),
        rms_norm=lambda: along(lambda z: by_torch(F.rms_norm, z, z.shape[-1:], eps=0.1)),
        layer_norm=lambda: along(lambda z: by_torch(F.layer_norm, z, z.shape[-1:], eps=0.1)),
        flip=lambda: along(lambda z: np.flip(z, -1)), sort=lambda: along(np.sort), argsort=lambda: along(lambda z: z.argsort(kind="stable")),
        searchsorted_left=lambda: edges.searchsorted(x), searchsorted_right=lambda: edges.searchsorted(x, "right"),
        digitize=lambda: np.digitize(x, edges), digitize_falling=lambda: np.digitize(x, edges[::-1], right=True),
        ravel=lambda: x.ravel(), column_major=lambda: x, contiguous=lambda: x,
    )


def rank_three(x, y):
    (a, b, c), outer, ids, picks = x.shape, (0, 2), abs(y).astype(np.int64), [1, 0, 1]
    kept = dict(keepdims=True)

    def descending(axis):
        return (-x).argsort(axis, kind="stable")

    return dict(
        sum_0=lambda: x.sum(0), sum_keepdim=lambda: x.sum(1, **kept), sum_axes=lambda: x.sum(outer), sum_kept=lambda: x.sum(outer, **kept),
        sum_all_kept=lambda: x.sum(**kept), mean_1=lambda: x.mean(1), mean_axes=lambda: x.mean((1, 2)), prod_1=lambda: x.prod(1),
        prod_axes=lambda: x.prod(outer, **kept), max_0=lambda: x.max(0), max_axes=lambda: x.max(outer), min_1=lambda: x.min(1, **kept),
        argmax_1=lambda: x.argmax(1), argmin_2=lambda: x.argmin(2, **kept), argmax_axes=lambda: x.swapaxes(0, 1).reshape(b, a * c).argmax(1),
        var_1=lambda: x.var(1, ddof=1), var_axes=lambda: x.var(outer, **kept), std_0=lambda: x.std(0, **kept),
        norm_2=lambda: np.linalg.norm(x, axis=2), norm_axes=lambda: np.linalg.norm(x, axis=outer),
        logsumexp_1=lambda: by_torch(torch.logsumexp, x, 1), logsumexp_axes=lambda: by_torch(torch.logsumexp, x, outer),
        any_axes=lambda: (x > 1.5).any(outer), all_axis=lambda: (x > -1).all(1), softmax_0=lambda: by_torch(F.softmax, x, 0),
        cumsum_1=lambda: x.cumsum(1), layer_norm_1=lambda: by_torch(F.layer_norm, x.swapaxes(1, 2), [b], eps=1e-2).swapaxes(1, 2),
        broadcast_row=lambda: x + y.sum((0, 1)), broadcast_both=lambda: x.sum(1, **kept) * y.sum(0).sum(1, **kept),
        broadcast_in_place=lambda: x - y.sum(1, **kept), matmul=lambda: x @ y.mT, matmul_broadcast=lambda: x[:, None] @ y.mT,
        matmul_matrix=lambda: x @ y.sum(0).T, matmul_vector=lambda: x @ y.sum((0, 1)), vector_matmul=lambda: y.sum(outer) @ x,
        dot=lambda: x.sum(outer) @ y.sum(outer), t=lambda: x.T, permute=lambda: x.transpose(1, 2, 0), flip_1=lambda: np.flip(x, 1),
        unsqueeze=lambda: np.expand_dims(x, -2), squeeze=lambda: x, diagonal_above=lambda: x.diagonal(1, 1, 2),
        diagonal_below=lambda: x.diagonal(-1, 2, 0), diagonal=lambda: (x @ x.mT).diagonal(0, 1, 2),
        broadcast_to=lambda: np.broadcast_to(x[:, None], (2, a, 2, b, c)), at=lambda: x[:, -1], narrow=lambda: x[..., : c // 2],
        split=lambda: np.split(x, [b // 2], 1)[1], chunks=lambda: x, axis_iter=lambda: np.stack([x[:, n] for n in range(b)][::-1]),
        slice_steps=lambda: x[::-1, ::2, ::-3], slice_ellipsis=lambda: x[None, ..., -1, None], slice_position=lambda: x[0, :, c // 2 :],
        reshape=lambda: x.reshape(c, a * b), reshape_view_of=lambda: x.T.reshape(a, b, 1, c), concat=lambda: np.concatenate([x, y, x], 1),
        stack=lambda: np.stack([x, y], -1), pad=lambda: np.pad(x, [(0, 0), (2, 1), (0, 0)], constant_values=0.5),
        tril=lambda: np.tril(x), triu=lambda: np.triu(x > 0, 1), assign_number=lambda: assigned(x, np.s_[:, ::-2], 5),
        assign_tensor=lambda: assigned(x, np.s_[::-1, None, -1], y.sum(1)[:, None]),
        assign_broadcast=lambda: assigned(x, np.s_[..., ::-1], x.sum(0)), set=lambda: assigned(x, (0, 0, 0), 9),
        index_select=lambda: x.take(picks, 1), gather=lambda: np.take_along_axis(x, ids, 2), one_hot=lambda: np.eye(3, dtype=bool)[ids],
        scatter_add=lambda: by_torch(torch.scatter_add, x, 1, torch.from_numpy(ids), torch.from_numpy(y)),
        index_add=lambda: changed(x, lambda z: np.add.at(z, np.s_[..., picks], y.sum(2, **kept))),
        sort_0=lambda: -np.sort(-x, 0), argsort_1=lambda: descending(1), topk_values=lambda: by_torch(lambda z: z.topk(2, 1).values, x),
        topk_positions=lambda: descending(2)[..., :2],
    )


def encoded(array):
    array = np.asarray(array)
    return [NAMES.get(array.dtype.name, "bool"), list(array.shape), " ".join(f"{value:.9g}" for value in array.ravel().astype(float))]


def attempt(operation):
    try:
        return encoded(operation())
    except (ValueError, IndexError, RuntimeError):
        return None


def printed(rng):
    arrays = [
        np.float32([[1, 2.5], [-30, 0.125]]), np.float64([0.1, 1 / 3, 12]), np.float32([1e-5, 1, -2.25]), np.float64([1e100, 1.5e-3]),
        np.float32([np.nan, 1.5, -np.inf]), np.float32([0, -0.0]), np.float32([1e6, 2e6]), np.float16([0.1, 2]), np.float32(3), np.int32(-4),
        np.arange(-3, 21, dtype=np.int32).reshape(2, 3, 4), np.arange(100), np.arange(2000).reshape(40, 50), np.arange(1100).reshape(11, 2, 50),
        np.arange(60, dtype=np.float32).reshape(2, 1, 30) / 4, rng.normal(size=(2, 9)).astype(np.float32), np.zeros((0, 3), np.float32),
    ]
    fixed = dict(precision=2, floatmode="fixed", suppress_small=True)
    return [[encoded(array)[:2] + [" ".join(repr(float(v)) for v in np.ravel(array))], str(array), np.array2string(np.asarray(array), **fixed)] for array in arrays]


rng, sets = np.random.default_rng(1), []
for shape in [(2, 3, 4), (0, 3, 2), ()]:
    x, y = (np.array(rng.integers(-7, 8, shape) / 4, np.float32) for _ in range(2))
    table = any_rank(x, y) | (rank_three(x, y) if shape else {})
    sets.append({"x": encoded(x), "y": encoded(y)} | {name: attempt(operation) for name, operation in table.items()})
text = json.dumps({"sets": sets, "printed": printed(rng)})
Path(__file__).with_suffix(".json").write_text(text.replace('"], "', '"],\n"').replace("], [[", "],\n[[") + "\n")
