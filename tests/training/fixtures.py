"""Writes, for each model in models.rs, its first weights, its data, and PyTorch's losses over twenty steps."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

FOLDER = Path(__file__).parent / "fixtures"


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(6, 6), nn.Linear(6, 6, bias=False)])
        self.norm, self.head = nn.RMSNorm(6, eps=1e-6), nn.Linear(6, 4)

    def forward(self, x, y):
        return F.cross_entropy(self.head(self.norm(self.layers[1](self.layers[0](x).relu()).tanh())), y)


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 6, (2, 3), stride=(1, 2), padding=(1, 2), dilation=(2, 1), groups=2)
        self.line, self.head = nn.Conv1d(6, 3, 3, stride=2, padding=1, groups=3), nn.Linear(3, 1)

    def forward(self, x, y):
        x = F.max_pool2d(self.norm(self.first(x)).relu(), 2)
        x = F.avg_pool2d(F.gelu(self.second(x)), 2, stride=1, padding=1).flatten(2)
        x = F.avg_pool1d(F.max_pool1d(self.line(x), 3, 2, 1), 2).mean(2)
        logits = self.head(x)[:, 0]
        return F.binary_cross_entropy_with_logits(logits, y) + F.mse_loss(logits, y)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.attention = nn.Embedding(7, 8), nn.MultiheadAttention(8, 2, batch_first=True)
        self.norms, self.up, self.down = nn.ModuleList([nn.LayerNorm(8), nn.LayerNorm(8)]), nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, ids, y):
        x = self.embed(ids)
        normed, later = self.norms[0](x), torch.ones(5, 5, dtype=torch.bool).triu(1)
        x = x + self.attention(normed, normed, normed, attn_mask=later)[0]
        x = x + self.down(F.gelu(self.up(self.norms[1](x))))
        return F.cross_entropy((x @ self.embed.weight.T).flatten(0, 1), y.flatten())


def train(model, x, y, optimizer, clip=None):
    losses = []
    for _ in range(20):
        optimizer.zero_grad()
        loss = model(x, y)
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        losses.append(loss.item())
    return losses + [model.eval()(x, y).item()]


torch.manual_seed(0)
FOLDER.mkdir(exist_ok=True)
labels = torch.randint(7, (3, 5))
labels[0, :2] = -100
cases = dict(
    mlp=(Mlp(), torch.randn(16, 6), torch.randint(4, (16,))),
    cnn=(Cnn(), torch.randn(5, 2, 8, 6), torch.rand(5)),
    transformer=(Transformer(), torch.randint(7, (3, 5)), labels),
)
for name, (model, x, y) in cases.items():
    first = {key: value.clone() for key, value in model.state_dict().items()}
    save_file(first, FOLDER / f"{name}.safetensors")
    adamw = train(model, x, y, torch.optim.AdamW(model.parameters(), 0.01))
    model.train().load_state_dict(first)
    sgd = train(model, x, y, torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=0.01), clip=0.5)
    save_file(dict(x=x, y=y, adamw=torch.tensor(adamw), sgd=torch.tensor(sgd)), FOLDER / f"{name}_run.safetensors")
