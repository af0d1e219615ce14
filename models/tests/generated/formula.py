"""Weights that a formula gives, so that no file need hold them."""

import numpy as np
import torch


def wave(shape, seed):
    """Values from -0.5 to 0.5; main.rs has the same formula."""
    n = torch.arange(int(np.prod(shape)))
    return (((n * n % 10007 * 31 + n * 7919 + seed * 104729) % 10007).float() / 10007 - 0.5).reshape(shape)


def fill(model, dtype):
    """Sets every weight, and describes how."""
    described = []
    for seed, (name, tensor) in enumerate(model.state_dict().items()):
        is_gain = tensor.ndim == 1 and name.endswith(("weight", "running_var"))
        scale = 0.5 if tensor.ndim < 2 or "embed" in name else round(4 / tensor[0].numel() ** 0.5, 4)
        kind = dtype if tensor.is_floating_point() else "int64"
        tensor.copy_((wave(tensor.shape, seed) * scale + is_gain).to(getattr(torch, kind)))
        described.append([name, list(tensor.shape), kind, scale, float(is_gain)])
    return described


def numbers(tensor):
    return [round(value, 6) for value in tensor.flatten().tolist()]
