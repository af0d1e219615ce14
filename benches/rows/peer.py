"""The side of PyTorch, torch.compile and NumPy. Requests and replies are lines of JSON; arrays are files."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

FOLDER = Path(sys.argv[1])
Run = Callable[[], torch.Tensor]
Prepare = Callable[[Callable[..., torch.Tensor]], Callable[..., torch.Tensor]]


def transformer(kind, name):
    import transformers

    transformers.utils.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32).eval()


def decode(name, ids):
    model, ids = transformer("AutoModelForCausalLM", name), ids.long()[None]
    cache = model(ids[:, :-1]).cache

    def step():
        logits = model(ids[:, -1:], cache=cache).logits
        cache.crop(-1)
        return logits

    return step


def gpt2_prefill(ids):
    model, ids = transformer("AutoModelForCausalLM", "distilbert/distilgpt2"), ids.long()[None]
    return lambda: model(ids, logits_to_keep=1).logits


def bert(ids):
    model, ids = transformer("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"), ids.long()
    return lambda: F.normalize(model(ids).last_hidden_state.mean(1))


def resnet18(images):
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    return lambda: model(images)


def gradient(function):
    """The sum of the gradients by all inputs, with the last as the weights of the result."""

    @torch.enable_grad()
    def run(*inputs):
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        first, *rest = torch.autograd.grad(function(*leaves), leaves, inputs[-1])
        return sum(rest, first)

    return run


def adam(g, w, m, v):
    m.mul_(0.9).add_(g, alpha=0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    return w.addcdiv_(m, v.sqrt().add_(1e-8), value=-1e-3)


def mlp_step(x, *weights):
    w1, b1, w2, b2 = (weight.requires_grad_() for weight in weights)
    optimizer, labels = torch.optim.AdamW(weights, 1e-5, fused=True), torch.arange(len(x)) % 10

    @torch.enable_grad()
    def step():
        optimizer.zero_grad()
        loss = F.cross_entropy(F.linear(F.linear(x, w1, b1).relu(), w2, b2), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    step(), step()
    return step


def lstm_gradient(x: torch.Tensor, *weights: torch.Tensor) -> Callable[[], torch.Tensor]:
    layer = torch.nn.LSTM(x.shape[2], weights[1].shape[1])
    layer.load_state_dict(dict(zip(layer.state_dict(), weights)))

    @torch.enable_grad()
    def step() -> torch.Tensor:
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(layer(leaf)[0], [leaf, *layer.parameters()], x)[0]

    return step


def block(x: torch.Tensor, weights: Sequence[torch.Tensor], is_causal: bool) -> torch.Tensor:
    gain1, bias1, qkv, qkv_bias, mix, mix_bias, gain2, bias2, up, up_bias, down, down_bias = weights
    parts = F.linear(F.layer_norm(x, gain1.shape, gain1, bias1), qkv, qkv_bias).chunk(3, -1)
    heads = (part.unflatten(-1, (-1, 64)).transpose(1, 2) for part in parts)
    x = x + F.linear(F.scaled_dot_product_attention(*heads, is_causal=is_causal).transpose(1, 2).flatten(2), mix, mix_bias)
    hidden = F.gelu(F.linear(F.layer_norm(x, gain2.shape, gain2, bias2), up, up_bias), approximate="tanh")
    return x + F.linear(hidden, down, down_bias)


def blocks(x: torch.Tensor, weights: Sequence[torch.Tensor], is_causal: bool) -> torch.Tensor:
    for first in range(0, len(weights), 12):
        x = block(x, weights[first : first + 12], is_causal)
    return x


def training(loss: Run, optimizer: torch.optim.Optimizer) -> Run:
    """A step, after two that were taken."""

    @torch.enable_grad()
    def step() -> torch.Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        return value.detach()

    step(), step()
    return step


def gpt_step(prepare: Prepare, ids: torch.Tensor, labels: torch.Tensor, *weights: torch.Tensor) -> Run:
    words, places, *inner, gain, bias = (weight.requires_grad_() for weight in weights)
    ids, labels = ids.long(), labels.long().flatten()

    def loss() -> torch.Tensor:
        x = blocks(F.embedding(ids, words) + places, inner, True)
        return F.cross_entropy(F.linear(F.layer_norm(x, gain.shape, gain, bias), words).flatten(0, 1), labels)

    return training(prepare(loss), torch.optim.AdamW(weights, 1e-5, fused=True))


def residual_step(prepare: Prepare, x: torch.Tensor, *filters: torch.Tensor) -> Run:
    norms = torch.nn.ModuleList(torch.nn.BatchNorm2d(x.shape[1]) for _ in filters)

    def normed(n: int, y: torch.Tensor) -> torch.Tensor:
        return norms[n](F.conv2d(y, filters[n], padding=1))

    def loss() -> torch.Tensor:
        y = x
        for n in (0, 2):
            y = (normed(n + 1, normed(n, y).relu()) + y).relu()
        return y.square().mean()

    return training(prepare(loss), torch.optim.SGD([*(w.requires_grad_() for w in filters), *norms.parameters()], 1e-3))


def vit(prepare: Prepare, *inputs: torch.Tensor) -> Run:
    x, *weights = (tensor.bfloat16() for tensor in inputs)
    return prepare(lambda: 100 + blocks(x, weights, False).float().square().mean())


def attention_window(prepare: Prepare, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> Run:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, t, u: (u <= t) & (t < u + 256), None, None, q.shape[2], k.shape[2], "cpu")
    return prepare(lambda: flex_attention(q, k, v, lambda s, b, h, t, u: 30 * s.tanh(), mask, scale=0.004))


def with_gradient(prepare: Prepare, function: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor], seed: torch.Tensor | None) -> Run:
    """Finds the gradients by all inputs, and gives the first."""
    function, leaves = prepare(function), [tensor.requires_grad_() for tensor in inputs]
    return torch.enable_grad()(lambda: torch.autograd.grad(function(*leaves), leaves, seed)[0])


def cross_entropy_fused(prepare: Prepare, x: torch.Tensor, w: torch.Tensor) -> Run:
    labels = torch.arange(len(x)) * 7 % len(w)
    return with_gradient(prepare, lambda x, w: F.cross_entropy(F.linear(x, w), labels), [x, w], None)


def forces(x: torch.Tensor, mass: torch.Tensor) -> torch.Tensor:
    apart = x[None] - x[:, None]
    return ((mass * (apart.square().sum(-1) + 1e-3) ** -1.5)[..., None] * apart).sum(1)


def stencil(x: torch.Tensor) -> torch.Tensor:
    return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]


# Each takes `torch.compile` or nothing in its place, and the inputs.
JOBS: dict[str, Callable[..., Run]] = {
    "gpt_step": gpt_step,
    "gpt_step_small": gpt_step,
    "residual_step": residual_step,
    "vit_bf16": vit,
    "attention_window": attention_window,
    "cross_entropy_fused": cross_entropy_fused,
    "layer_norm_gradient": lambda prepare, *inputs: with_gradient(prepare, FUNCTIONS["layer_norm"], inputs[:3], inputs[3]),
    "bodies_f64": lambda prepare, *inputs: partial(prepare(forces), *(tensor.double() for tensor in inputs)),
    "stencil_f64": lambda prepare, x: partial(prepare(stencil), x.double()),
}
MODELS = {
    "mlp_step": mlp_step,
    "lstm_gradient": lstm_gradient,
    "lstm_gradient_single": lstm_gradient,
    "lstm_gradient_wide": lstm_gradient,
    "gpt2_decode": lambda ids: decode("distilbert/distilgpt2", ids),
    "gpt2_prefill": gpt2_prefill,
    "llama_decode": lambda ids: decode("HuggingFaceTB/SmolLM2-135M-Instruct", ids),
    "bert": bert,
    "resnet18": resnet18,
}
FUNCTIONS = {
    "add_4x4": torch.add,
    "matmul_10": torch.mm,
    "matmul_5x784x10": torch.mm,
    "matmul_100": torch.mm,
    "matmul_1000": torch.mm,
    "matvec": F.linear,
    "linear_gelu": lambda x, w, b: F.gelu(torch.addmm(b, x, w), approximate="tanh"),
    "scale_gelu": lambda x, a, b: F.gelu(x * a + b, approximate="tanh"),
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
    "sum_axis0": lambda x: x.sum(0),
    "sum_axis1": lambda x: x.sum(1),
    "transpose": lambda x: x.T.contiguous(),
    "pairwise_l1": lambda a, b: torch.cdist(a, b, p=1),
    "min_plus": lambda a, b: torch.cat([(rows[:, :, None] + b).amin(1) for rows in a.split(4)]),
    "chain3": lambda a, b, v: a @ (b @ v),
    "attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "conv3x3": F.conv2d,
    "adam": adam,
    "matmul_transposed": lambda a, b: a.T @ b.T,
    "matmul_skinny": torch.mm,
    "softmax_odd": lambda x: x.softmax(-1),
    "depthwise_7x7": lambda x, w: F.conv2d(x, w[:, None], groups=len(w)),
    "top_40": lambda x: x.topk(40).values,
    "nearest_centre": lambda x, centres: torch.cdist(x, centres).amin(1).square(),
}
DIFFERENTIATED = {"swiglu_gradient": lambda a, b: F.silu(a) * b, "attention_gradient": FUNCTIONS["attention"]}
DIFFERENTIATED["attention_gradient_6"] = FUNCTIONS["attention"]
# The compiler fuses these forms, which eager PyTorch could not afford.
BROADCAST = {
    "pairwise_l1": lambda a, b: (a[:, None] - b[None]).abs().sum(-1),
    "min_plus": lambda a, b: (a[:, :, None] + b[None]).amin(1),
    "nearest_centre": lambda x, centres: (x[:, None] - centres[None]).square().sum(-1).amin(1),
}


def numpy_softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.divide(weights, weights.sum(-1, keepdims=True), out=weights)


def numpy_gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


NUMPY = {row: np.matmul for row in FUNCTIONS if row.startswith("matmul")} | {
    "add_4x4": np.add,
    "matvec": lambda x, w: x @ w.T,
    "linear_gelu": lambda x, w, b: numpy_gelu(x @ w + b),
    "scale_gelu": lambda x, a, b: numpy_gelu(x * a + b),
    "softmax": numpy_softmax,
    "softmax_odd": numpy_softmax,
    "layer_norm": lambda x, g, b: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + b,
    "transpose": lambda x: np.ascontiguousarray(x.T),
}
NUMPY |= {row: FUNCTIONS[row] for row in ("sum_axis0", "sum_axis1", "chain3", "matmul_transposed")}
# Each takes the module, NumPy or PyTorch, and operands in double precision.
NUMERICAL = {
    "complex_matmul_1000": lambda _, a, b: a @ b,
    "solve_1000": lambda module, a, b: module.linalg.solve(a, b),
    "solve_100000_of_3": lambda module, a, b: module.linalg.solve(a, b),
    "cholesky_1000": lambda module, a: module.linalg.cholesky(a),
    "svd_1000": lambda module, a: module.linalg.svd(a, full_matrices=False)[1],
    "fft2_2048": lambda module, z: module.fft.fft2(z),
}


def numerical(row: str, arrays: list[np.ndarray]) -> dict[str, Callable[[], object]]:
    arrays = [array.astype(np.float64) for array in arrays]
    if row.startswith(("complex", "fft")):
        arrays = [re + 1j * im for re, im in zip(arrays[::2], arrays[1::2])]
    tensors = [torch.from_numpy(array).clone() for array in arrays]
    return {"PyTorch": lambda: NUMERICAL[row](torch, *tensors), "NumPy": lambda: NUMERICAL[row](np, *arrays)}


class Server:
    def start(self):
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
        return f"PyTorch {torch.__version__}, NumPy {np.__version__}"

    def prepare(self, row, shapes):
        arrays = [np.fromfile(FOLDER / str(n), np.float32).reshape(shape) for n, shape in enumerate(shapes)]
        tensors = lambda: [torch.from_numpy(array).clone() for array in arrays]
        bound = lambda function, inputs: lambda: function(*inputs)
        if row in MODELS:
            self.runs = {"PyTorch": MODELS[row](*tensors())}
        elif row in JOBS:
            torch.compiler.reset()
            ways = {"PyTorch": lambda function: function, "torch.compile": partial(torch.compile, dynamic=False)}
            self.runs = {name: JOBS[row](prepare, *tensors()) for name, prepare in ways.items()}
        elif row in NUMERICAL:
            self.runs = numerical(row, arrays)
        else:
            function, wrap = (DIFFERENTIATED[row], gradient) if row in DIFFERENTIATED else (FUNCTIONS[row], lambda f: f)
            torch.compiler.reset()
            compiled = torch.compile(BROADCAST.get(row, lambda *inputs: function(*inputs)), dynamic=False)
            self.runs = {"PyTorch": bound(wrap(function), tensors()), "torch.compile": bound(wrap(compiled), tensors())}
        if row in NUMPY:
            self.runs["NumPy"] = bound(NUMPY[row], [array.copy() for array in arrays])
        for name, run in self.runs.items():
            np.asarray(run()).real.astype(np.float32).tofile(FOLDER / name)
        return list(self.runs)

    def time(self, name, turn):
        run = self.runs[name]
        run()
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < turn:
            batch = 1 + calls // 8
            for _ in range(batch):
                run()
            calls += batch
        return (time.perf_counter() - start) / calls


with torch.no_grad():
    server = Server()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), flush=True)
