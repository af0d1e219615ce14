"""PyTorch's side of some rows. Takes the device, the shrink factor and the rows.

It compiles them, and says so with a line. Then it times each row that its input names, and prints a line of JSON.
"""

import json
import math
import sys
import time
import traceback
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import flex_attention

DEVICE, SHRINK = torch.device(sys.argv[1]), int(sys.argv[2])
TURNS, TURN_SECONDS = 5, 0.04
HALF = {"dtype": torch.bfloat16}
torch.backends.cudnn.benchmark = True

# A function and its arguments, or several ways to do the same work.
Row = tuple | dict[str, Callable[[], Tensor]]


def large(size):
    return -(-size // SHRINK)


def data(seed, *sizes, dtype=torch.float32):
    n = torch.arange(math.prod(sizes), device=DEVICE)
    return ((((n * 40503 + seed * 7919) % 1000003).square() % 65521).float() / 32760 - 1).to(dtype).view(sizes)


def tall(seed):
    return data(seed, large(65536), 1024)


def square(seed, side, **options):
    return data(seed, large(side), large(side), **options)


def adam(g, w, m, v):
    m.mul_(0.9).add_(g, alpha=0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    return w.addcdiv_(m, v.sqrt().add_(1e-8), value=-1e-3)


def with_gradient(function: Callable[..., Tensor], leaves: list[Tensor], dy: Tensor | None) -> Callable[[], Tensor]:
    """The gradients of all leaves are computed, and the first is returned."""
    return lambda: torch.autograd.grad(function(), leaves, dy)[0]


def attention(batch: int, heads: int, length: int, width: int, has_gradients: bool) -> Row:
    q, k, v, dy = (data(seed, batch, heads, large(length), width, **HALF) for seed in (1, 2, 3, 4))
    fused = lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True)
    return {"fused": with_gradient(fused, [x.requires_grad_() for x in (k, q, v)], dy) if has_gradients else fused}


def attention_window() -> Row:
    q, k, v = (data(seed, 8, 12, large(2048), 64, **HALF) for seed in (1, 2, 3))
    is_seen = lambda b, h, t, u: (u <= t) & (t - u < 256)
    mask = flex_attention.create_block_mask(is_seen, None, None, q.shape[2], q.shape[2], DEVICE)
    capped = lambda s, b, h, t, u: 30 * torch.tanh(s)
    flex = torch.compile(flex_attention.flex_attention)
    return {"fused": lambda: flex(q, k, v, capped, mask, scale=0.004)}


def attention_one_token() -> Row:
    q, (k, v) = data(1, 8, 8, 4, 128, **HALF), (data(seed, 8, 8, large(8192), 128, **HALF) for seed in (2, 3))
    return {"fused": lambda: F.scaled_dot_product_attention(q.view(8, 32, 1, 128), k, v, scale=0.25, enable_gqa=True)}


def nearest_centres(x: Tensor, c: Tensor) -> Tensor:
    return torch.addmm(c.square().sum(1), x, c.T, alpha=-2).min(1)[0] + x.square().sum(1)


def both_ways(forward: Callable[[], Tensor], around: Callable[[Callable[[], Tensor]], Callable[[], Tensor]]) -> Row:
    return {"eager": around(forward), "compiled": around(torch.compile(forward))}


def cross_entropy() -> Row:
    logits = data(1, large(8192), 50304, **HALF).requires_grad_()
    labels = torch.arange(len(logits), device=DEVICE) * 5
    return both_ways(lambda: F.cross_entropy(logits, labels), lambda loss: with_gradient(loss, [logits], None))


def layer_norm_gradient() -> Row:
    x, dy = (data(seed, large(32768), 768, **HALF) for seed in (1, 2))
    norm = torch.nn.LayerNorm(768, device=DEVICE, **HALF)
    return both_ways(lambda: norm(x), lambda y: with_gradient(y, [x.requires_grad_(), *norm.parameters()], dy))


def training(loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer, clips: bool) -> Row:
    """Weights are f32 under autocast, as ours have master copies."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]

    def around(forward: Callable[[], Tensor]) -> Callable[[], Tensor]:
        def step() -> Tensor:
            optimizer.zero_grad()
            with torch.autocast(DEVICE.type, torch.bfloat16):
                value = forward()
            value.backward()
            if clips:
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            return value.detach()

        return step

    return both_ways(loss, around)


def gpt_step(vocabulary: int, context: int, width: int, heads: int, layers: int, passages: int) -> Row:
    block = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    sizes = [(vocabulary, width), (context, width), *block * layers]
    tokens, positions, *matrices = [(data(seed + 1, *size) * 0.03).requires_grad_() for seed, size in enumerate(sizes)]
    biases = [torch.zeros(w.shape[1], device=DEVICE, requires_grad=True) for w in matrices]
    norms = torch.nn.ModuleList(torch.nn.LayerNorm(width, device=DEVICE) for _ in range(2 * layers + 1))
    at = torch.arange(passages, device=DEVICE)[:, None] * 31 + torch.arange(context, device=DEVICE)
    ids, following = ((at + shift).square() % vocabulary for shift in (0, 1))
    linear = lambda x, n: F.linear(x, matrices[n].T, biases[n])

    def loss() -> Tensor:
        x = F.embedding(ids, tokens) + positions
        for n in range(layers):
            q, k, v = linear(norms[2 * n](x), 4 * n).view(passages, context, 3, heads, -1).permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + linear(mixed.transpose(1, 2).reshape(x.shape), 4 * n + 1)
            x = x + linear(F.gelu(linear(norms[2 * n + 1](x), 4 * n + 2), approximate="tanh"), 4 * n + 3)
        return F.cross_entropy(F.linear(norms[-1](x), tokens).flatten(0, 1), following.flatten())

    groups = [{"params": [tokens, positions, *matrices]}, {"params": [*biases, *norms.parameters()], "weight_decay": 0}]
    return training(loss, torch.optim.AdamW(groups, 1e-5, (0.9, 0.95), weight_decay=0.1, fused=True), True)


def small_gpt_step() -> Row:
    return {"eager": gpt_step(512, 128, 128, 4, 4, large(8))["eager"]}


def residual_step() -> Row:
    weights = [(data(seed + 1, 128, 128, 3, 3) * 0.05).requires_grad_() for seed in range(8)]
    norms = torch.nn.ModuleList(torch.nn.BatchNorm2d(128, device=DEVICE) for _ in weights)
    images = data(9, large(128), 128, 28, 28, **HALF)
    half = lambda x, n: norms[n](F.conv2d(x, weights[n], padding=1))

    def loss() -> Tensor:
        x = images
        for n in range(0, 8, 2):
            x = (x + half(half(x, n).relu(), n + 1)).relu()
        return x.float().square().mean()

    return training(loss, torch.optim.SGD([*weights, *norms.parameters()], 1e-4, 0.9, fused=True), False)


def mlp_step():
    x, labels = data(1, 128, 784), torch.arange(128, device=DEVICE) % 10
    weights = [data(2, 512, 784) * 0.04, data(3, 512), data(4, 10, 512) * 0.04, data(5, 10)]
    w1, b1, w2, b2 = (weight.requires_grad_() for weight in weights)
    optimizer = torch.optim.AdamW(weights, 1e-5, fused=True)

    def step():
        optimizer.zero_grad()
        loss = F.cross_entropy(F.linear(F.linear(x, w1, b1).relu(), w2, b2), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return (step,)


def gpt2_decode():
    sizes = [(2304, 768), (32, 768), (32, 768), (768, 768), (3072, 768), (768, 3072)]
    layers = [[data(seed, *size) * 0.04 for size in sizes] for seed in range(large(6))]
    vocabulary = data(7, large(50257), 768)

    def step(x):
        for to_heads, keys, values, from_heads, up, down in layers:
            q = F.linear(F.layer_norm(x, [768]), to_heads)[:768].view(1, 12, 1, 64)
            k, v = (cache.view(1, 32, 12, 64).transpose(1, 2) for cache in (keys, values))
            x = torch.addmv(x, from_heads, F.scaled_dot_product_attention(q, k, v).reshape(768))
            x = torch.addmv(x, down, F.gelu(F.linear(F.layer_norm(x, [768]), up), approximate="tanh"))
        return F.linear(F.layer_norm(x, [768]), vocabulary)

    return step, data(9, 768)


ROWS = {
    "copy": lambda: (torch.clone, tall(1)),
    "scale_gelu": lambda: (lambda x, a, b: F.gelu(x * a + b, approximate="tanh"), tall(1), data(2, 1024), data(3, 1024)),
    "softmax": lambda: (lambda x: x.softmax(-1), tall(1)),
    "layer_norm": lambda: (lambda x, *affine: F.layer_norm(x, [1024], *affine), tall(1), data(2, 1024), data(3, 1024)),
    "adam": lambda: (adam, tall(1), tall(2), tall(3), tall(4).square()),
    "sum_axis0": lambda: (lambda x: x.sum(0), square(1, 16384)),
    "sum_axis1": lambda: (lambda x: x.sum(1), square(1, 16384)),
    "transpose": lambda: (lambda x: x.T.contiguous(), square(1, 16384)),
    "pairwise_l1": lambda: (lambda a, b: (a[:, None] - b).abs().sum(2), data(1, large(4096), 128), data(2, large(4096), 128)),
    "min_plus": lambda: (lambda d: torch.cat([(rows[:, :, None] + d).amin(1) for rows in d.split(256)]), square(1, 2048)),
    "nearest_centres": lambda: (nearest_centres, data(1, large(1 << 20), 32), data(2, 256, 32)),
    "matmul_f32": lambda: (torch.mm, square(1, 5000), square(2, 5000)),
    "matmul_bf16": lambda: (torch.mm, square(1, 8192, **HALF), square(2, 8192, **HALF)),
    "linear_gelu": lambda: (
        lambda x, w, b: F.gelu(torch.addmm(b, x, w), approximate="tanh"),
        *(data(1, large(16384), 768, **HALF), data(2, 768, 3072, **HALF), data(3, 3072, **HALF)),
    ),
    "swiglu": lambda: (
        lambda x, gate, up: F.silu(x @ gate.T) * (x @ up.T),
        *(data(1, large(8192), 1024, **HALF), data(2, 2816, 1024, **HALF), data(3, 2816, 1024, **HALF)),
    ),
    "attention": lambda: attention(8, 12, 2048, 64, False),
    "attention_gradient": lambda: attention(8, 12, 2048, 64, True),
    "attention_128": lambda: attention(2, 32, 4096, 128, False),
    "attention_128_gradient": lambda: attention(2, 32, 4096, 128, True),
    "attention_window": attention_window,
    "attention_one_token": attention_one_token,
    "convolution": lambda: (F.conv2d, data(1, large(256), 64, 58, 58, **HALF), data(2, 64, 64, 3, 3, **HALF)),
    "residual_step": residual_step,
    "cross_entropy": cross_entropy,
    "layer_norm_gradient": layer_norm_gradient,
    "dropout": lambda: (lambda x: F.dropout(x, 0.1), data(1, large(8192), 768, **HALF)),
    "sort": lambda: (lambda x: x.sort(stable=True)[0], data(1, large(1 << 24))),
    "cumsum": lambda: (lambda x: x.cumsum(0), data(1, large(1 << 26))),
    "top_40": lambda: (lambda x: x.topk(40)[0], data(1, large(256), 50304)),
    "gpt2_step": lambda: gpt_step(50304, large(1024), 768, 12, large(12), large(8)),
    "small_gpt_step": small_gpt_step,
    "add_4x4": lambda: (torch.add, data(1, 4, 4), data(2, 4, 4)),
    "mlp_step": mlp_step,
    "gpt2_decode": gpt2_decode,
    "gpt2_decode_graph": gpt2_decode,
}
# The operators that PyTorch has for a whole row.
FUSED = {"pairwise_l1": lambda a, b: torch.cdist(a, b, p=1)}
BOUND_BY_LAUNCHES = ["add_4x4", "mlp_step", "gpt2_decode", "gpt2_decode_graph"]


def ways(name: str) -> dict[str, Callable[[], Tensor]]:
    row = ROWS[name]()
    if isinstance(row, dict):
        found = row
    else:
        function, *inputs = row
        forms = {"eager": function, "fused": FUSED.get(name)}
        forms["compiled"] = None if name in BOUND_BY_LAUNCHES else torch.compile(function)
        found = {way: lambda form=form: form(*inputs) for way, form in forms.items() if form}
    return {way: work for way, work in found.items() if way != "compiled" or DEVICE.type == "cuda"}


def seconds(work: Callable[[], Tensor]) -> float:
    def turn(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize(DEVICE)
        return (time.perf_counter() - start) / calls

    turn(2)
    calls = math.ceil(TURN_SECONDS / turn(3))
    return min(turn(calls) for _ in range(TURNS))


def prepared(name: str) -> tuple[list[float], dict[str, Callable[[], Tensor]]] | None:
    """A sample of the first result, and the ways, each of which has run."""
    try:
        found = ways(name)
        flat, *_ = [work().detach().flatten() for work in found.values()]
        count = min(len(flat), 1000)
        return flat[:: len(flat) // count][:count].float().tolist(), found
    except Exception:
        traceback.print_exc()
        return None


rows = {}
for name in sys.argv[3:]:
    rows[name] = prepared(name)
    torch.cuda.empty_cache()
print("null", flush=True)
for line in sys.stdin:
    row = rows.pop(line.strip())
    reply = row and {"sample": row[0], **{way: seconds(work) for way, work in row[1].items()}}
    del row
    torch.cuda.empty_cache()
    print(json.dumps(reply), flush=True)
