"""Checks that `pretrain` follows PyTorch from the same weights, on the same passages. It needs torch and transformers.

usage: follow.py <the pretrain command> [its flags...]
"""

import argparse
import math
import pathlib
import subprocess
import tempfile

import numpy
import torch
import transformers

STEPS, RATE, WARM_UP, WORD = 20, 6e-4, 5, 2**64

parser = argparse.ArgumentParser()
parser.add_argument("command")
for flag, default in [("--device", "cpu"), ("--batch", 8), ("--length", 1024), ("--vocabulary", 50304)]:
    parser.add_argument(flag, type=type(default), default=default)
options, others = parser.parse_known_args()


def draws(seed):
    """SplitMix64."""
    while True:
        seed = (seed + 0x9E3779B97F4A7C15) % WORD
        x = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 % WORD
        x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
        yield x ^ x >> 31


def rate(step):
    if step < WARM_UP:
        return RATE * (step + 1) / WARM_UP
    return RATE * (0.1 + 0.45 * (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))))


with tempfile.TemporaryDirectory() as folder:
    folder = pathlib.Path(folder)
    # Few tokens are common, and each second one follows from the one before, so there is something to learn.
    tokens = numpy.random.default_rng(0).zipf(1.3, 1 << 20) % options.vocabulary
    tokens[1::2] = (tokens[::2] * 7 + 3) % options.vocabulary
    numpy.save(folder / "ids.npy", tokens)
    flags = [f"--{name}={value}" for name, value in vars(options).items() if name != "command"]
    command = [options.command, folder / "ids.npy", f"--out={folder}", f"--steps={STEPS}", f"--warm-up={WARM_UP}", *flags, *others]
    subprocess.run([*command, "--until=0"], check=True)
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32, **no_dropout)
    for weight in model.to(options.device).parameters():
        weight.data = weight.data.clone()
    subprocess.run([*command, "--log-every=5"], check=True)
    ours = numpy.load(folder / "loss.npy")

groups = [{"params": [w for w in model.parameters() if (w.dim() > 1) == decays], "weight_decay": 0.1 * decays} for decays in (0, 1)]
optimizer, passages, theirs = torch.optim.AdamW(groups, betas=(0.9, 0.95)), draws(0), []
# The first draw seeds the weights.
next(passages)
for step in range(STEPS):
    starts = [next(passages) * (len(tokens) - options.length) // WORD for _ in range(options.batch)]
    ids = torch.tensor(numpy.stack([tokens[start : start + options.length + 1] for start in starts]), device=options.device)
    with torch.autocast(ids.device.type, torch.bfloat16, enabled="--f32" not in others):
        logits = model(ids[:, :-1], use_cache=False).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), ids[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    for group in optimizer.param_groups:
        group["lr"] = rate(step)
    optimizer.step()
    theirs.append(loss.item())
    print(f"{step + 1:2}  ours {ours[step]:8.4f}  PyTorch {theirs[-1]:8.4f}")
gap = numpy.abs(ours / theirs - 1).max()
print(f"the losses differ by at most {gap:.2%}")
raise SystemExit(0 if gap < 0.02 else 1)
