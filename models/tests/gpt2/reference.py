"""Writes reference.jsonl: what transformers computes in f32 for one prompt."""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The first rule of matrix multiplication is that"

with Path(__file__).with_suffix(".jsonl").open("w") as out, torch.inference_mode():
    for name in ("distilbert/distilgpt2", "openai-community/gpt2", *(f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M-Instruct", "135M", "360M"))):
        tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        prompt = tokenizer(PROMPT).input_ids
        top = model(torch.tensor([prompt])).logits[0, -1].topk(5)
        new = []
        for _ in range(32):
            new.append(model(torch.tensor([prompt + new])).logits[0, -1].argmax().item())
        line = dict(model=name, prompt=PROMPT, prompt_ids=prompt, top5_ids=top.indices.tolist())
        line |= dict(top5_logits=[round(logit, 4) for logit in top.values.tolist()], greedy_ids=new)
        print(json.dumps(line | dict(continuation=tokenizer.decode(new))), file=out)
