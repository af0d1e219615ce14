"""Writes what PyTorch gives for single layers, with their gradients, and for single optimizers."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).parent / "fixtures"
LABELS = torch.tensor([[4, -100, 0], [2, 2, 1]])


def resized(size, mode, **options):
    return lambda x: F.interpolate(x, size, mode=mode, **options)


def smoothed(x):
    return F.cross_entropy(x.flatten(0, 1), LABELS.flatten(), label_smoothing=0.2)


def layers():
    torch.manual_seed(0)
    uneven = dict(stride=(2, 3), padding=(1, 2), output_padding=(1, 0), dilation=(2, 1), groups=2)
    cases = dict(
        transposed=(nn.ConvTranspose2d(3, 2, 2, stride=2, bias=False), (2, 3, 3, 4)),
        transposed_uneven=(nn.ConvTranspose2d(4, 6, (2, 3), **uneven), (2, 4, 3, 4)),
        transposed_line=(nn.ConvTranspose1d(3, 2, 4, stride=3, padding=1, output_padding=2), (2, 3, 5)),
        group_norm=(nn.GroupNorm(2, 6), (2, 6, 3, 2)),
        group_norm_vectors=(nn.GroupNorm(2, 6), (3, 6)),
        nearest=(resized((7, 3), "nearest"), (2, 2, 3, 5)),
        bilinear=(resized((7, 3), "bilinear"), (2, 2, 3, 5)),
        corners=(resized((7, 3), "bilinear", align_corners=True), (2, 2, 3, 5)),
        corners_to_one=(resized((1, 4), "bilinear", align_corners=True), (1, 2, 3, 1)),
        adaptive=(nn.AdaptiveAvgPool2d((3, 7)), (2, 2, 8, 5)),
        adaptive_even=(nn.AdaptiveAvgPool2d((1, 2)), (2, 2, 3, 4)),
        adaptive_line=(nn.AdaptiveAvgPool1d(4), (2, 2, 7)),
        reflection=(nn.ReflectionPad2d((3, 1, 0, 2)), (2, 2, 3, 4)),
        reflection_line=(nn.ReflectionPad1d((1, 3)), (2, 2, 4)),
        circular=(nn.CircularPad2d((4, 1, 0, 2)), (2, 2, 3, 4)),
        circular_line=(nn.CircularPad1d((1, 3)), (2, 2, 4)),
        smoothed=(smoothed, (2, 3, 5)),
    )
    tensors = dict(labels=LABELS)
    for name, (layer, shape) in cases.items():
        parameters = dict(layer.named_parameters()) if isinstance(layer, nn.Module) else {}
        for parameter in parameters.values():
            nn.init.normal_(parameter)
        x = torch.randn(shape, requires_grad=True)
        y = layer(x)
        dy = torch.randn(y.shape)
        y.backward(dy)
        case = dict(x=x, y=y, dy=dy, dx=x.grad) | parameters | {f"d{key}": it.grad for key, it in parameters.items()}
        tensors |= {f"{name}.{key}": value.detach().contiguous() for key, value in case.items()}

    # The sizes for which rounding makes `nearest` pick other pixels than exact arithmetic would.
    for old in range(1, 50):
        for new in range(1, 50):
            picked = F.interpolate(torch.arange(old).float().view(1, 1, 1, old), (1, new)).flatten()
            if (picked != torch.arange(new) * old // new).any():
                tensors[f"rounded.{old}.{new}"] = picked
    return tensors


class Lion(torch.optim.Optimizer):
    def __init__(self, parameters, lr, weight_decay):
        super().__init__(parameters, dict(lr=lr, weight_decay=weight_decay))

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weights in group["params"]:
                mean = self.state[weights].setdefault("exp_avg", torch.zeros_like(weights))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(group["lr"] * mean.lerp(weights.grad, 0.1).sign())
                mean.lerp_(weights.grad, 0.01)


def optimizers():
    torch.manual_seed(1)
    body, head, x = nn.Linear(3, 4), nn.Linear(4, 2), torch.randn(5, 3)
    model = nn.ModuleDict(dict(body=body, head=head))
    first = {key: value.clone() for key, value in model.state_dict().items()}
    groups = [
        dict(params=[body.weight]),
        dict(params=[body.bias], lr=0.002, weight_decay=0.0),
        dict(params=[head.weight], lr=0.05),
        dict(params=[head.bias], lr=0.05, weight_decay=0.0),
    ]
    cases = dict(
        adam=torch.optim.Adam(model.parameters(), 0.01, weight_decay=0.1),
        nesterov=torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, nesterov=True, weight_decay=0.1),
        groups=torch.optim.AdamW(groups, 0.01, weight_decay=0.3),
        lion=Lion(model.parameters(), 0.01, weight_decay=0.1),
    )
    tensors = dict(x=x) | {f"first.{key}": value for key, value in first.items()}
    for name, optimizer in cases.items():
        model.load_state_dict(first)
        for _ in range(20):
            optimizer.zero_grad()
            head(body(x).tanh()).square().mean().backward()
            optimizer.step()
        tensors |= {f"{name}.{key}": value.clone() for key, value in model.state_dict().items()}
    return tensors


save_file(layers(), FOLDER / "layers.safetensors")
save_file(optimizers(), FOLDER / "optimizers.safetensors")
