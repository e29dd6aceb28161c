"""A port to Flax, whose layer norm has an epsilon of 1e-6 and not 1e-5."""

import flax.linen as nn
import jax
import numpy as np


class Tagger(nn.Module):
    def setup(self):
        self.embed = nn.Embed(11, 8)
        self.norm = nn.LayerNorm()  # cause
        # fixed: self.norm = nn.LayerNorm(epsilon=1e-5)
        self.head = nn.Dense(4, use_bias=False)

    def __call__(self, ids):
        return self.head(self.norm(self.embed(ids)))


rng = np.random.default_rng(1)
variables = {
    "embed": {"embedding": (0.02 * rng.normal(size=(11, 8))).astype("float32")},
    "norm": {"scale": np.ones(8, "float32"), "bias": np.zeros(8, "float32")},
    "head": {"kernel": rng.normal(size=(8, 4)).astype("float32")},
}
logits = Tagger().apply({"params": variables}, np.array([[1, 5, 7], [2, 2, 9]]))
print(float(jax.nn.logsumexp(logits, -1).sum()))
