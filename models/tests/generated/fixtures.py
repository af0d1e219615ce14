"""Writes fixtures.json: what transformers and timm compute, on weights that a formula gives and on the real ones.

It needs torch, transformers, timm and pillow.
"""

import json
from pathlib import Path

import numpy as np
import timm
import torch
import transformers as hf
from formula import fill, numbers, wave
from PIL import Image

torch.set_grad_enabled(False)
SENTENCES = ["A cat sits on the mat.", "Naïve Bayes, explained in 3 minutes — really!", "Hi"]


def embed(model, sentences):
    """Each sentence alone, so that no padding has a part in it."""
    means = [model(torch.tensor([ids])).last_hidden_state[0].mean(0) for ids in sentences]
    return numbers(torch.nn.functional.normalize(torch.stack(means)))


def llama():
    sizes = dict(hidden_size=576, intermediate_size=1536, num_attention_heads=9, num_key_value_heads=3)
    config = hf.LlamaConfig(vocab_size=12, num_hidden_layers=2, max_position_embeddings=400, eos_token_id=[10, 11], **sizes)
    model, ids = hf.LlamaForCausalLM(config).eval(), [n * n % 11 for n in range(300)]
    weights = fill(model, "bfloat16")
    logits = model(torch.tensor([ids])).logits[0]
    return dict(config=config.to_dict(), weights=weights, ids=ids, logits=[numbers(logits[t]) for t in (2, 3, 299)])


def bert():
    sizes = dict(hidden_size=384, intermediate_size=1536, num_attention_heads=12)
    config = hf.BertConfig(vocab_size=12, num_hidden_layers=2, max_position_embeddings=120, **sizes)
    model, ids = hf.BertModel(config, add_pooling_layer=False).eval(), [[3, 1, 4], [n * n % 11 for n in range(110)], [7]]
    return dict(config=config.to_dict(), weights=fill(model, "float32"), ids=ids, embeddings=embed(model, ids))


def resnet():
    model = timm.create_model("resnet18", num_classes=10).eval()
    preparation = dict(input_size=[3, 8, 8], crop_pct=0.8, mean=[0.4, 0.5, 0.6], std=[0.2, 0.3, 0.4])
    config = dict(architecture="resnet18", num_classes=10, pretrained_cfg=preparation)
    picture = Image.open(Path(__file__).with_name("picture.png"))
    pixels = timm.data.create_transform(interpolation="bicubic", **preparation)(picture)
    weights = fill(model, "float32")
    return dict(config=config, weights=weights, logits=numbers(model(wave((2, 3, 45, 70), 0))), pixels=numbers(pixels))


def pretrained():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    ids = hf.AutoTokenizer.from_pretrained(name)(SENTENCES).input_ids
    classifier = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    logits = numbers(classifier(4 * wave((1, 3, 224, 224), 0)))
    return dict(sentences=SENTENCES, ids=ids, embeddings=embed(hf.AutoModel.from_pretrained(name), ids), logits=logits)


picture = np.fromfunction(lambda y, x, c: 128 + 90 * np.sin(y / 3 + x * (c + 1) / 7), (23, 37, 3))
Image.fromarray(picture.astype(np.uint8)).save(Path(__file__).with_name("picture.png"))
parts = [f"{json.dumps(part.__name__)}: {json.dumps(part(), separators=(',', ':'))}" for part in (llama, bert, resnet, pretrained)]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(parts) + "\n}\n")
