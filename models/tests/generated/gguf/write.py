"""Writes tiny random models with each kind of tokenizer, and expected.json: what llama.cpp makes of them.

It needs gguf, llama-cpp-python, sentencepiece and tokenizers.
"""

import io
import json
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import sentencepiece
import tokenizers

folder, rng = Path(__file__).parent, np.random.default_rng(1)
TEXTS = ["the Work's  license, 2024-12345 \n\n it'LL\tdo", " größe 日本 🙂 ", "<|im_end|>or of<|im_end|> the"]
corpus = (folder / "../../../../LICENSE-APACHE").read_text().splitlines()[:40] + ["2024 12345 it'LL 's \n\n"] * 20
WIDTH, INNER, HEADS, GROUPS, HEAD = 32, 64, 4, 2, 8


def byte_pairs(file, pre):
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trained.train_from_iterator(corpus, tokenizers.trainers.BpeTrainer(
        vocab_size=340, special_tokens=["<s>", "</s>", "<|im_end|>"], initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet()))
    model = json.loads(trained.to_str())["model"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre(pre)
    file.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
    file.add_token_types([3] * 3 + [1] * 337)
    file.add_token_merges([" ".join(pair) for pair in model["merges"]])


def pieces(file, _):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus), model_writer=trained, vocab_size=340, model_type="bpe", byte_fallback=True, bos_id=0,
        eos_id=1, unk_id=2, control_symbols=["<|im_end|>"], character_coverage=0.99, minloglevel=2)
    model = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    file.add_tokenizer_model("llama")
    file.add_token_list([model.id_to_piece(n) for n in range(340)])
    file.add_token_scores([model.get_score(n) for n in range(340)])
    file.add_token_types([2 if model.is_unknown(n) else 3 if model.is_control(n) else 6 if model.is_byte(n) else 1 for n in range(340)])
    file.add_unk_token_id(2)


def write(path, family, vocabulary, pre, tensors, is_wide):
    """llama.cpp rounds the activations that meet a quantised matrix, so it gets the same values in f32."""
    file = gguf.GGUFWriter(path, family)
    file.add_block_count(1)
    file.add_context_length(128)
    file.add_embedding_length(WIDTH)
    file.add_feed_forward_length(INNER)
    file.add_head_count(HEADS)
    file.add_head_count_kv(GROUPS)
    file.add_rope_freq_base(300.0)
    file.add_layer_norm_rms_eps(1e-3)
    if vocabulary is pieces:
        file.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        file.add_rope_scaling_factor(2.0)
    vocabulary(file, pre)
    file.add_bos_token_id(0)
    file.add_eos_token_id(1)
    file.add_chat_template("{{ bos_token }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}")
    for number, (name, values) in enumerate(tensors.items()):
        kind = gguf.GGMLQuantizationType[["Q4_0", "Q8_0", "Q5_0", "F16", "BF16"][number % 5] if values.ndim == 2 else "F32"]
        data = gguf.quantize(values.astype("f4"), kind)
        file.add_tensor(name, gguf.dequantize(data, kind)) if is_wide else file.add_tensor(name, data, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()


expected = {}
for name, family, vocabulary, pre in [("llama2", "llama", pieces, None), ("llama3", "llama", byte_pairs, "llama-bpe"),
                                      ("smollm", "llama", byte_pairs, "smollm"), ("qwen2", "qwen2", byte_pairs, "qwen2")]:
    keys = GROUPS * HEAD
    block = dict(attn_q=(WIDTH, WIDTH), attn_k=(keys, WIDTH), attn_v=(keys, WIDTH), attn_output=(WIDTH, WIDTH),
                 ffn_gate=(INNER, WIDTH), ffn_up=(INNER, WIDTH), ffn_down=(WIDTH, INNER))
    shapes = {"token_embd.weight": (340, WIDTH)} | {f"blk.0.{part}.weight": shape for part, shape in block.items()}
    shapes |= {"output.weight": (340, WIDTH)} if name == "llama2" else {}
    shapes |= {f"blk.0.attn_{part}.bias": block[f"attn_{part}"][:1] for part in "qkv" if family == "qwen2"}
    tensors = {key: rng.normal(size=shape) / 4 for key, shape in shapes.items()}
    tensors |= {f"{key}_norm.weight": rng.uniform(0.5, 1.5, WIDTH) for key in ("output", "blk.0.attn", "blk.0.ffn")}
    tensors |= {"rope_freqs.weight": np.array([1, 2.5, 8, 8])} if name == "llama3" else {}
    path = folder / f"{name}.gguf"
    write(path, family, vocabulary, pre, tensors, is_wide=True)
    model = llama_cpp.Llama(str(path), n_ctx=128, logits_all=True, type_k=0, type_v=0, use_mmap=False, verbose=False)
    ids = [model.tokenize(text.encode(), special=True) for text in TEXTS]
    model.eval(ids[0])
    expected[name] = dict(ids=ids, logits=[round(float(logit), 4) for logit in model.scores[len(ids[0]) - 1][::10]])
    write(path, family, vocabulary, pre, tensors, is_wide=False)
(folder / "expected.json").write_text(json.dumps(dict(texts=TEXTS, models=expected), separators=(",", ":")) + "\n")
