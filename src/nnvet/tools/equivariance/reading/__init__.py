"""Works out how a model's inputs and outputs transform, where the user has not said.

`uses` and `options` only put the readings in order; `trial` decides, by running the model. What
must stay true: a reading under which the model is equivariant is taken before any that blames it,
unless it leaves the group nothing to act on. Nothing rests on an array's name.
"""
