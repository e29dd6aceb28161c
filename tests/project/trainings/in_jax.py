"""Linen, NNX and Equinox side by side: each keeps its state in another kind of pytree."""

import equinox as eqx
import jax
import optax
from driver import train
from flax import linen, nnx
from flax.training.train_state import TrainState

key = jax.random.key(0)
adam = optax.adam(0.1)
dense = linen.Dense(2)
shape = (2, 2)
trained = TrainState.create(
    apply_fn=dense.apply, params=dense.init(key, jax.numpy.ones(shape)), tx=adam
)
mlp = eqx.nn.Sequential([eqx.nn.Linear(2, 2, key=key), eqx.nn.Lambda(jax.nn.relu)])
rngs = nnx.Rngs(0)
# Not taken from the restored state: NNX objects must be changed in place.
net = nnx.Sequential(nnx.Linear(2, 2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
optimizer = nnx.Optimizer(net, adam, wrt=nnx.Param)


@eqx.filter_jit
def pure_step(trained, mlp, key):
    key, draw = jax.random.split(key)
    x = jax.random.normal(draw, shape)
    loss, grads = jax.value_and_grad(lambda p: (dense.apply(p, x) ** 2).sum())(trained.params)
    more, slope = eqx.filter_value_and_grad(lambda mlp: -jax.vmap(mlp)(x).sum())(mlp)
    return trained.apply_gradients(grads=grads), eqx.apply_updates(mlp, slope), key, x, loss + more


@nnx.jit
def nnx_step(net, optimizer, x):
    loss, grads = nnx.value_and_grad(lambda net: (net(x) ** 2).sum())(net)
    optimizer.update(*[net][: hasattr(nnx, "ModelAndOptimizer")], grads)  # from Flax 0.11
    return loss


def step(state):
    *pure, x, loss = pure_step(*state["pure"])
    loss += nnx_step(net, optimizer, x)
    return {**state, "pure": pure, "split": nnx.state(net, nnx.Param)}, loss


pure = [trained.replace(step=jax.numpy.int32(0)), mlp, key]
train({"pure": pure, "net": net, "optimizer": optimizer, "split": nnx.state(net, nnx.Param)}, step)
