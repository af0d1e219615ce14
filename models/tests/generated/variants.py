"""Writes variants.json: what transformers and sentence-transformers compute for tiny models of each kind.

It needs torch, transformers and sentence-transformers.
"""

import json
import tempfile
from pathlib import Path

import tokenizers
import torch
import transformers as hf
from formula import fill, numbers
from sentence_transformers import SentenceTransformer

torch.set_grad_enabled(False)
IDS = [n * n % 11 for n in range(40)]
LLAMA = dict(vocab_size=12, hidden_size=24, intermediate_size=40, num_hidden_layers=2, num_attention_heads=6,
             num_key_value_heads=2, max_position_embeddings=64)
GPT2 = dict(vocab_size=12, n_embd=20, n_head=5, n_layer=3, n_positions=64, bos_token_id=0, eos_token_id=11)
LLAMA3 = dict(rope_type="llama3", rope_theta=500.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
              original_max_position_embeddings=32)
DECODERS = {
    "llama3": (hf.LlamaConfig(**LLAMA, head_dim=16, rope_parameters=LLAMA3, tie_word_embeddings=True), "bfloat16"),
    "biases": (hf.LlamaConfig(**LLAMA, attention_bias=True, mlp_bias=True, rms_norm_eps=0.01), "float16"),
    "linear": (hf.LlamaConfig(**LLAMA | dict(num_key_value_heads=6), rope_parameters=dict(rope_type="linear", factor=3.0)), "float32"),
    "qwen2": (hf.Qwen2Config(**LLAMA, tie_word_embeddings=True), "bfloat16"),
    "mistral": (hf.MistralConfig(**LLAMA | dict(num_key_value_heads=1), sliding_window=5), "float32"),
    "gpt2": (hf.GPT2Config(**GPT2, n_inner=28, scale_attn_by_inverse_layer_idx=True), "float16"),
    "gpt2_untied": (hf.GPT2Config(**GPT2, activation_function="relu", scale_attn_weights=False, tie_word_embeddings=False), "bfloat16"),
}


def decoder(config, dtype):
    model = hf.AutoModelForCausalLM.from_config(config).eval()
    weights = fill(model, dtype)
    if config.tie_word_embeddings:
        # The output's weights were filled last, and a file has them under the embedding's name.
        weights[-1][0] = weights[0][0]
        weights[0][0] = "unused"
    logits = model(torch.tensor([IDS])).logits[0]
    return dict(config=config.to_dict(), weights=weights, ids=IDS, logits=[numbers(logits[t]) for t in (2, 3, 39)])


def sentences():
    config = hf.BertConfig(vocab_size=12, hidden_size=12, intermediate_size=20, num_attention_heads=3, num_hidden_layers=2,
                           max_position_embeddings=16, hidden_act="relu")
    model = hf.BertModel(config).eval()
    weights, texts = fill(model, "float16"), ["d b E", "a", "c e f g h i j k l b"]
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip("abcdefghijkl", range(12))), "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    modes = ["cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"]
    kinds = [("Transformer", ""), ("Pooling", "1_Pooling"), ("Normalize", "2_Normalize")]
    cases = []
    for count, pooling, own in [
        (2, {f"pooling_mode_{mode}": True for mode in modes}, dict(max_seq_length=6, do_lower_case=True)),
        (3, dict(pooling_mode="cls"), {}),
    ]:
        files = {
            "modules.json": [dict(idx=n, name=str(n), path=path, type=f"sentence_transformers.models.{kind}")
                             for n, (kind, path) in enumerate(kinds[:count])],
            "1_Pooling/config.json": dict(word_embedding_dimension=12, **pooling),
            "sentence_bert_config.json": own,
            "tokenizer_config.json": dict(tokenizer_class="PreTrainedTokenizerFast", model_max_length=8, pad_token="a"),
        }
        folder = Path(tempfile.mkdtemp())
        model.save_pretrained(folder)
        words.save(str(folder / "tokenizer.json"))
        for name, contents in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(contents))
        cases.append(dict(files=files, embeddings=numbers(SentenceTransformer(str(folder)).encode(texts, convert_to_tensor=True))))
    return dict(config=config.to_dict(), weights=weights, texts=texts, cases=cases)


def chat():
    """A template with the Python methods, the white space and the names that real ones rely on."""
    template = """{{- bos_token }}
{% set state = namespace(count=0) %}
{% if tools is not none %}tools{% endif %}
{% for message in messages %}
    {% if message['role'] == 'system' %}
        {{- message.content.strip().upper() | tojson }}{{ [1, {'a': []}] | tojson }}{{ [1, {'a': [2]}] | tojson(indent=3) }}
        {% continue %}
    {% elif message.content.startswith('!') %}
        {{ raise_exception('no shouting') }}
    {% endif %}
    {% set state.count = state.count + 1 %}
<{{ message.role | title }} {{ state.count }}>{% generation %}{{ message.content.split('|')[-1] | trim }}{% endgeneration %}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt and strftime_now('%Y') | int > 2000 %}<Assistant>{% endif %}
"""
    turns = [("system", " be <brief> & it's süß "), ("user", "a | b\n"), ("assistant", "c"), ("user", "d")]
    messages = [dict(role=role, content=content) for role, content in turns]
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<s>": 0, "</s>": 1}, "<s>"))
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="</s>", chat_template=template)
    return dict(template=template, turns=turns, text=tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


parts = {name: decoder(*case) for name, case in DECODERS.items()} | dict(sentences=sentences(), chat=chat())
lines = [f"{json.dumps(name)}: {json.dumps(part, separators=(',', ':'))}" for name, part in parts.items()]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
