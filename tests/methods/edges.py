"""Writes edges.json: PyTorch's first and second derivatives at zeros, ties and infinities."""

import json
from math import inf, nan
from pathlib import Path

import torch
import torch.nn.functional as F

POINTS = [
    [[0, 3, 5], [0, 0, 5], [0, 0, 0], [2, -3, 5]],
    [[1, 1, 1], [1, 1, -1], [-1, -1, 1], [-0.0, 0, 1]],
    [[-inf, -inf, -inf], [-inf, 1, 1], [inf, 2, 0], [inf, inf, -inf]],
    [[3e7, 3e7, 3e7], [-1e9, -1e9, -1e9], [2.0**24, -(2.0**24), 0], [0.5, 0.25, 2]],
]


def rolled(x):
    return x.roll(-1, 1)


def logsumexp(x):
    """PyTorch's own is NaN where all terms are minus infinity, and loses digits at an offset."""
    top = x.detach().amax(1, keepdim=True)
    has_weight = top > -inf
    shift = torch.where(top.isfinite(), top, 0)
    return torch.where(has_weight, x - shift, 0).logsumexp(1) * has_weight[:, 0]


FUNCTIONS = {
    "abs": torch.abs, "sign": torch.sign, "square": torch.square, "floor": torch.floor, "ceil": torch.ceil,
    "round": torch.round, "relu": torch.relu, "sqrt": torch.sqrt, "rsqrt": torch.rsqrt, "recip": torch.reciprocal,
    "exp": torch.exp, "exp2": torch.exp2, "expm1": torch.expm1, "ln": torch.log, "log2": torch.log2,
    "ln_1p": torch.log1p, "sin": torch.sin, "cos": torch.cos, "tanh": torch.tanh, "erf": torch.erf,
    "sigmoid": torch.sigmoid, "swish": F.silu, "softplus": F.softplus, "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "leaky_relu": lambda x: F.leaky_relu(x, 0.25),
    "clamp": lambda x: x.clamp(0, 1),
    "pow 0": lambda x: x.pow(0), "pow 1": lambda x: x.pow(1), "pow 2": lambda x: x.pow(2),
    "pow 3": lambda x: x.pow(3), "pow 0.5": lambda x: x.pow(torch.full_like(x, 0.5)),
    "power of 0": lambda x: torch.zeros_like(x).pow(x), "power of 2": lambda x: torch.full_like(x, 2).pow(x),
    "minimum": lambda x: torch.minimum(x, rolled(x)), "maximum": lambda x: torch.maximum(x, rolled(x)),
    "product": lambda x: x * rolled(x), "quotient": lambda x: x / rolled(x),
    "softmax": lambda x: x.softmax(1), "log_softmax": lambda x: x.log_softmax(1), "cumsum": lambda x: x.cumsum(1),
    "sum": lambda x: x.sum(1), "mean": lambda x: x.mean(1), "max": lambda x: x.amax(1), "min": lambda x: x.amin(1),
    "prod": lambda x: x.prod(1), "logsumexp": logsumexp,
    "norm": lambda x: torch.linalg.vector_norm(x, dim=1), "var": lambda x: x.var(1), "std": lambda x: x.std(1),
}
# These have no derivatives in a row that holds an infinity, although PyTorch's formulas give some.
NEED_FINITE_ROWS = {"prod", "var"}


def counting(like, step):
    return 1 + step * torch.arange(like.numel(), dtype=like.dtype).reshape(like.shape)


def text(tensor):
    return " ".join(f"{value:.15g}" for value in tensor.flatten().tolist())


def derivatives(name, point):
    x = torch.tensor(point, dtype=torch.float64, requires_grad=True)
    y = FUNCTIONS[name](x)
    (first,) = torch.autograd.grad(y, x, counting(y, 0.5), create_graph=True)
    second = torch.autograd.grad(first, x, counting(x, 0.25), allow_unused=True)[0] if first.requires_grad else None
    is_undefined = x.isinf().any(1, keepdim=True) & (name in NEED_FINITE_ROWS)
    slopes = [first, torch.zeros_like(x) if second is None else second]
    return [text(torch.where(is_undefined, nan, slope.clone())) for slope in slopes]


rows = [f"{json.dumps(name)}: {json.dumps([derivatives(name, point) for point in POINTS])}" for name in FUNCTIONS]
points = json.dumps([text(torch.tensor(point, dtype=torch.float64)) for point in POINTS])
Path(__file__).with_suffix(".json").write_text('{"points": ' + points + ', "derivatives": {\n' + ",\n".join(rows) + "\n}}\n")
