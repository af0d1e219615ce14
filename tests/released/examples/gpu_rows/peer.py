"""PyTorch's side of one row. Takes the row, the device and the shrink factor, and prints JSON."""

import json
import math
import sys
import time

import torch
import torch.nn.functional as F

ROW, DEVICE, SHRINK = sys.argv[1], torch.device(sys.argv[2]), int(sys.argv[3])
TURNS, TURN_SECONDS = 5, 0.2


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


def attention(q, k, v):
    later = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=DEVICE).triu(1)
    return (q @ k.mT * 0.125).masked_fill(later, -math.inf).softmax(-1) @ v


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


HALF = {"dtype": torch.bfloat16}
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
    "matmul_f32": lambda: (torch.mm, square(1, 5000), square(2, 5000)),
    "matmul_bf16": lambda: (torch.mm, square(1, 8192, **HALF), square(2, 8192, **HALF)),
    "linear_gelu": lambda: (
        lambda x, w, b: F.gelu(torch.addmm(b, x, w), approximate="tanh"),
        *(data(1, large(16384), 768, **HALF), data(2, 768, 3072, **HALF), data(3, 3072, **HALF)),
    ),
    "attention": lambda: (attention, *(data(seed, 8, 12, large(2048), 64, **HALF) for seed in (1, 2, 3))),
    "add_4x4": lambda: (torch.add, data(1, 4, 4), data(2, 4, 4)),
    "mlp_step": mlp_step,
    "gpt2_decode": gpt2_decode,
    "gpt2_decode_graph": gpt2_decode,
}
# The operators that PyTorch has for a whole row.
FUSED = {
    "pairwise_l1": lambda a, b: torch.cdist(a, b, p=1),
    "attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
}
BOUND_BY_LAUNCHES = ["add_4x4", "mlp_step", "gpt2_decode", "gpt2_decode_graph"]


def seconds(function):
    def turn(calls):
        start = time.perf_counter()
        for _ in range(calls):
            function(*inputs)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize(DEVICE)
        return (time.perf_counter() - start) / calls

    turn(1)
    calls = math.ceil(TURN_SECONDS / turn(3))
    return min(turn(calls) for _ in range(TURNS))


function, *inputs = ROWS[ROW]()
flat = function(*inputs).flatten()
count = min(len(flat), 1000)
reply = {"sample": flat[:: len(flat) // count][:count].float().tolist(), "eager": seconds(function)}
if ROW in FUSED:
    reply["fused"] = seconds(FUSED[ROW])
if DEVICE.type == "cuda" and ROW not in BOUND_BY_LAUNCHES:
    try:
        reply["compiled"] = seconds(torch.compile(function))
    except Exception as error:
        print(f"torch.compile failed: {error}", file=sys.stderr)
print(json.dumps(reply))
