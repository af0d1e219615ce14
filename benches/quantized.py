"""Times SmolLM2 in bf16 and in GGUF files beside llama.cpp, after comparing the tokens that both choose.

usage: python benches/quantized.py [135M] [360M]

It needs benches/requirements.txt, gguf, and llama-cpp-python, which pip compiles for the machine.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gguf
import llama_cpp
import torch
import transformers as hf
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
FORMATS = ["Q8_0", "Q4_0", "Q4_K_M"]
THREADS = len(os.sched_getaffinity(0))
# The contenders take turns this many times, so that a slow spell of the machine hits all.
ROUNDS = 9
# As in models/examples/speed.rs.
PROMPT, STEPS, PAST = 256, 64, 8
TEXTS = ["The first rule of matrix multiplication is that", "The capital of France is", "def fibonacci(n):",
         "Once upon a time, there was a", "Water boils at 100 degrees because"]
TOKENS = 32

Rates = dict[str, float]


def write_gguf(model: hf.LlamaForCausalLM, folder: Path, path: Path) -> None:
    config, tokenizer = model.config, json.loads((folder / "tokenizer.json").read_text())
    writer, vocabulary = gguf.GGUFWriter(path, "llama"), tokenizer["model"]["vocab"]
    for key, size in {
        "block_count": config.num_hidden_layers, "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size, "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads, "attention.head_count_kv": config.num_key_value_heads,
    }.items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_float32("llama.rope.freq_base", config.rope_parameters["rope_theta"])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config.rms_norm_eps)
    marks = {token["id"] for token in tokenizer["added_tokens"]}
    for key, value in {
        "model": "gpt2", "pre": "smollm", "tokens": sorted(vocabulary, key=vocabulary.get), "merges": tokenizer["model"]["merges"],
        "token_type": [3 if number in marks else 1 for number in range(len(vocabulary))],
    }.items():
        writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.add_eos_token_id(config.eos_token_id)
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        values = weight.detach().numpy()
        if "q_proj" in name or "k_proj" in name:
            # In these files, the two values that turn together are neighbours.
            values = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), values.astype("f2" if values.ndim > 1 else "f4"))
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close):
        write()


def quantized(wide: Path, name: str) -> Path:
    path, settings = wide.with_stem(f"{wide.stem}-{name}"), llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name}")
    if llama_cpp.llama_model_quantize(bytes(wide), bytes(path), settings):
        sys.exit(f"llama.cpp cannot write {path}")
    return path


def generate(path: Path, text: str) -> tuple[dict, int]:
    """Its report, and its peak memory in bytes. A child of this process would inherit the peak of this one."""
    command = ["/usr/bin/time", "-f", "%M", TARGET / "release/generate", "--json", f"--tokens={TOKENS}", "--model", path, text]
    done = subprocess.run(command, capture_output=True, check=True)
    return json.loads(done.stdout), 1024 * int(done.stderr.split()[-1])


def their_logits(peer: llama_cpp.Llama | hf.LlamaForCausalLM, prompt: list[int], new: list[int]) -> torch.Tensor:
    """The logits before each of our tokens."""
    if not isinstance(peer, llama_cpp.Llama):
        return peer(torch.tensor([prompt + new[:-1]])).logits[0, len(prompt) - 1:]
    peer.reset()
    rows = []
    for piece in [prompt] + [[token] for token in new[:-1]]:
        peer.eval(piece)
        rows.append(torch.tensor(llama_cpp.llama_get_logits_ith(peer.ctx, -1)[:peer.n_vocab()]))
    return torch.stack(rows)


def agreement(path: Path, peers: list[llama_cpp.Llama] | list[hf.LlamaForCausalLM]) -> tuple[str, int]:
    """How many of our tokens the first peer chooses too, how many of its own the second does, and our peak memory."""
    gaps, same, peak = [], 0, 0
    for text in TEXTS:
        report, memory = generate(path, text)
        new = report["greedy_ids"]
        first, *others = [their_logits(peer, report["prompt_ids"], new) for peer in peers]
        gaps += (first.max(1).values - first[range(len(new)), new]).tolist()
        same += sum((other.argmax(1) == first.argmax(1)).sum().item() for other in others)
        peak = max(peak, memory)
    return f"{gaps.count(0)} of {len(gaps)} | {max(gaps):.2f} | {same or ''}", peak


def ours(path: Path) -> Rates:
    return json.loads(subprocess.run([TARGET / "release/examples/speed", path], capture_output=True, check=True).stdout)


def theirs(peer: llama_cpp.Llama) -> Rates:
    ids, rates = [n * 7919 % peer.n_vocab() for n in range(PROMPT)], {}
    for task, past, pieces in [("prefill", 0, [ids]), ("decode", PAST, [[token] for token in ids[:STEPS]])]:
        peer.n_tokens, start = past, time.perf_counter()
        for piece in pieces:
            peer.eval(piece)
        rates[task] = sum(map(len, pieces)) / (time.perf_counter() - start)
    return rates


def median(rounds: list[Rates], task: str) -> float:
    return statistics.median(rates[task] for rates in rounds)


def compare(size: str) -> None:
    names = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
    weights = Path([hf_hub_download(f"HuggingFaceTB/SmolLM2-{size}", name) for name in names][-1])
    model, wide = hf.LlamaForCausalLM.from_pretrained(weights.parent, dtype="float32"), TARGET / f"gguf/SmolLM2-{size}.gguf"
    wide.parent.mkdir(exist_ok=True)
    write_gguf(model, weights.parent, wide)
    paths = {"bf16": weights.parent} | {name: quantized(wide, name) for name in FORMATS}
    # llama.cpp is timed with and without its fused attention, and the faster counts.
    peers = {name: [llama_cpp.Llama(str(paths[name]), n_ctx=512, n_threads=THREADS, n_threads_batch=THREADS, flash_attn=is_fused,
                                    verbose=False) for is_fused in (True, False)] for name in FORMATS}
    checks = {name: agreement(path, peers.get(name, [model])) for name, path in paths.items()}
    rounds = [{name: [ours(path), *map(theirs, peers.get(name, []))] for name, path in paths.items()} for _ in range(ROUNDS)]
    sides = {name: list(zip(*(each[name] for each in rounds))) for name in paths}
    for name, (own, *others) in sides.items():
        cells = []
        for task in ("prefill", "decode"):
            cells += [f"{median(own, task):.0f}", f"{max(median(other, task) for other in others):.0f}" if others else ""]
        gain = statistics.median(a["decode"] / b["decode"] for a, b in zip(own, sides["bf16"][0]))
        (tokens, peak), file = checks[name], weights if name == "bf16" else paths[name]
        print(f"| {size} {name} | {' | '.join(cells)} | {gain:.2f} | {peak / file.stat().st_size:.2f} | {tokens} |", flush=True)


torch.set_grad_enabled(False)
llama_cpp._logger.set_verbose(False)
subprocess.run("cargo build --release -p indicial-models --bin generate --example speed".split(), cwd=ROOT, check=True)
print(f"{THREADS} threads, llama-cpp-python {llama_cpp.__version__}. Tokens a second:\n")
print("| model | prefill | llama.cpp | decode | llama.cpp | decode over bf16 | memory over file | same tokens | worst gap | llama.cpp with itself |")
print("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
for size in sys.argv[1:] or ["135M", "360M"]:
    compare(size)
