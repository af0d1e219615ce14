"""Writes what PyTorch gives for recurrent layers and for scans, with their gradients."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

torch.manual_seed(0)
tensors = {}
for kind in (nn.LSTM, nn.GRU):
    for form, layers, directions in (("plain", 1, 1), ("deep", 2, 2)):
        layer = kind(3, 5, layers, bidirectional=directions == 2)
        x = torch.randn(7, 2, 3, requires_grad=True)
        starts = [torch.randn(layers * directions, 2, 5, requires_grad=True) for _ in range(2 if kind is nn.LSTM else 1)]
        y, ends = layer(x, None if form == "plain" else tuple(starts) if kind is nn.LSTM else starts[0])
        ends = ends if kind is nn.LSTM else [ends]
        sum(it.sin().sum() for it in (y, *ends)).backward()
        leaves = dict(x=x) | dict(layer.named_parameters())
        if form == "deep":
            leaves |= {f"start{n}": it for n, it in enumerate(starts)}
        case = leaves | {f"d{key}": it.grad for key, it in leaves.items()} | {f"end{n}": it for n, it in enumerate(ends)}
        tensors |= {f"{kind.__name__.lower()}_{form}.{key}": it for key, it in (case | dict(y=y)).items()}

x = torch.tensor([[2.0, 2, -1, 3, 3, -1], [1.5, 0, 2, 0, -3, 1], [-2, 0.5, 0, 4, -2, 4]], requires_grad=True)
weights = torch.randn(3, 6)
tensors |= {"scan.x": x, "scan.weights": weights}
for name in ("cumprod", "cummax", "cummin"):
    y = getattr(x, name)(1)
    y = y if name == "cumprod" else y.values
    tensors |= {f"{name}.y": y, f"{name}.dx": torch.autograd.grad(y, x, weights)[0]}

tensors = {key: it.detach().clone().contiguous() for key, it in tensors.items()}
save_file(tensors, Path(__file__).parent / "fixtures/recurrent.safetensors")
