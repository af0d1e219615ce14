"""PyTorch's side of each row. Requests and replies are lines of JSON; arrays are files."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

FOLDER = Path(sys.argv[1])


def model_folder():
    from huggingface_hub import hf_hub_download

    paths = [hf_hub_download("distilbert/distilgpt2", name) for name in ("config.json", "model.safetensors")]
    return str(Path(paths[0]).parent)


def gpt2():
    from transformers import GPT2LMHeadModel, utils

    utils.logging.disable_progress_bar()
    return GPT2LMHeadModel.from_pretrained(model_folder()).eval()


def gpt2_decode(ids):
    model, ids = gpt2(), ids.long()[None]
    cache = model(ids[:, :-1]).cache

    def step():
        logits = model(ids[:, -1:], cache=cache).logits
        cache.crop(-1)
        return logits

    return step


def gpt2_prefill(ids):
    model, ids = gpt2(), ids.long()[None]
    return lambda: model(ids, logits_to_keep=1).logits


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


STATEFUL = {"mlp_step": mlp_step, "gpt2_decode": gpt2_decode, "gpt2_prefill": gpt2_prefill}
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
    "min_plus": lambda d: torch.cat([(rows[:, :, None] + d).amin(1) for rows in d.split(4)]),
    "chain3": lambda a, b, v: a @ (b @ v),
    "attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "conv3x3": F.conv2d,
    "adam": adam,
}


class Server:
    def start(self, threads):
        torch.set_num_threads(threads)
        return f"PyTorch {torch.__version__}, eager; {threads} threads on each side"

    def model_folder(self):
        return model_folder()

    def prepare(self, row, shapes):
        arrays = [np.fromfile(FOLDER / str(n), np.float32).reshape(shape) for n, shape in enumerate(shapes)]
        inputs = [torch.from_numpy(array).clone() for array in arrays]
        self.run = STATEFUL[row](*inputs) if row in STATEFUL else lambda: FUNCTIONS[row](*inputs)
        self.run().numpy().tofile(FOLDER / "result")

    def time(self, turn):
        self.run()
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < turn:
            batch = 1 + calls // 8
            for _ in range(batch):
                self.run()
            calls += batch
        return (time.perf_counter() - start) / calls


with torch.no_grad():
    server = Server()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), flush=True)
