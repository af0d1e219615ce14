"""Writes finetune.json: the losses of PyTorch and PEFT, from the first adapters of the command that is named.

    python finetune.py target/release/finetune

It needs torch, transformers and peft.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers as hf
from formula import fill, numbers
from peft import PeftModel
from safetensors import safe_open
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = "abcdefghijkl"
LICENCE = Path(__file__).parents[3] / "LICENSE-APACHE"


def draws(state, count):
    """SplitMix64 scaled to `count`, as indicial draws whole numbers. It would reject one in 2^50 of these."""
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
        yield (mixed ^ mixed >> 31) * count >> 64


def train(name, text, tokens, prompt, **options):
    arguments = [f"--{key}={value}" for key, value in options.items()]
    with TemporaryDirectory() as out:
        untrained = [argument for argument in arguments if not argument.startswith("--steps")]
        subprocess.run([sys.argv[1], text, "--model", name, "--out", out, "--steps=0", *untrained], check=True)
        model = PeftModel.from_pretrained(hf.GPT2LMHeadModel.from_pretrained(name), out, is_trainable=True).eval()
        with safe_open(f"{out}/checkpoint.safetensors", "pt") as file:
            starts = draws(int(file.metadata()["indicial.rng"]), len(tokens) - options["length"])
    optimizer = torch.optim.AdamW([it for it in model.parameters() if it.requires_grad])
    losses = []
    for step in range(options["steps"]):
        firsts = [next(starts) for _ in range(options["batch"] * options["accumulate"])]
        ids = torch.tensor([tokens[first : first + options["length"] + 1] for first in firsts])
        logits = model(ids[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = options["rate"] * min(1, (step + 1) / 10)
        optimizer.step()
        losses.append(loss.item())
    top = model(torch.tensor([prompt])).logits[0, -1].topk(5)
    return dict(arguments=arguments, losses=losses, top5_ids=top.indices.tolist(), top5_logits=numbers(top.values))


def tiny():
    config = dict(model_type="gpt2", vocab_size=len(WORDS), n_layer=2, n_positions=16, layer_norm_epsilon=1e-5)
    model = hf.GPT2LMHeadModel(hf.GPT2Config(**config))
    with torch.no_grad():
        weights = fill(model.transformer, "float32")
    tokens = [n * n % 11 for n in range(50)]
    text = " ".join(WORDS[token] for token in tokens)
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    with TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save(f"{folder}/tokenizer.json")
        Path(folder, "text").write_text(text)
        options = dict(steps=6, batch=2, accumulate=2, length=6, rate=0.002, rank=2)
        run = train(folder, f"{folder}/text", tokens, [1, 4, 9], **options)
    return run | dict(config=config, weights=weights, text=text, prompt="b e j")


def pretrained():
    name, prompt = "openai-community/gpt2", "You may reproduce and"
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(LICENCE.read_text()).input_ids
    options = dict(steps=10, batch=2, accumulate=2, length=64, rate=0.0005)
    return train(name, LICENCE, tokens, tokenizer(prompt).input_ids, **options) | dict(prompt=prompt)


parts = [f"{json.dumps(part.__name__)}: {json.dumps(part(), separators=(',', ':'))}" for part in (tiny, pretrained)]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(parts) + "\n}\n")
