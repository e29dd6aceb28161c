"""A healthy force field on batches of periodic crystals, which the tests break line by line.

flags: --group E3
reads: batch.r=point batch.h=vector e=invariant f=vector
"""

import itertools

import torch
from torch import nn

CUTOFF = 2.6
IMAGES = torch.tensor(list(itertools.product((-1.0, 0.0, 1.0), repeat=3)))


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(3, 8)
        self.radial = nn.Sequential(nn.Linear(1, 8), nn.SiLU(), nn.Linear(8, 8))
        self.read = nn.Sequential(nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 1))

    def forward(self, batch):
        r, (i, j), owner = batch["r"].requires_grad_(), batch["pairs"], batch["owner"]
        shift = torch.einsum("ea,eab->eb", batch["image"], batch["h"][owner[i]])
        offset = r[j] - r[i] + shift
        d = offset.norm(dim=1, keepdim=True)
        envelope = 0.5 + 0.5 * torch.cos(torch.pi * d / CUTOFF)
        x = self.embed(batch["kind"])
        x = x.index_add(0, i, x[j] * self.radial(d) * envelope)
        atoms = self.read(x)[:, 0]
        e = atoms.new_zeros(len(batch["h"])).index_add(0, owner, atoms)
        (slope,) = torch.autograd.grad(e.sum(), r, create_graph=True)
        return {"e": e, "f": -slope}


def collate(sizes):
    parts, start = [], 0
    for number, n in enumerate(sizes):
        h = 4 * torch.eye(3) + 0.3 * torch.randn(3, 3)
        r = torch.rand(n, 3) @ h
        d = (r[None, :, None] - r[:, None, None] + IMAGES @ h).norm(dim=-1)
        i, j, k = ((d > 0) & (d < CUTOFF)).nonzero().T
        parts.append((r, h[None], i + start, j + start, IMAGES[k], torch.full((n,), number)))
        start += n
    r, h, i, j, image, owner = map(torch.cat, zip(*parts, strict=True))
    batch = {"r": r, "h": h, "pairs": torch.stack([i, j]), "image": image, "owner": owner}
    return batch | {"kind": torch.randint(3, (start,)), "wanted": torch.randn(start, 3)}


torch.manual_seed(0)
model = Field()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(3):
    batch = collate((5, 7, 4))
    optimizer.zero_grad()
    (model(batch)["f"] - batch["wanted"]).square().mean().backward()
    optimizer.step()
