import keras
import numpy as np

X = np.linspace(0, 1, 32, dtype="float32").reshape(8, 4)


def fit(*layers):
    last = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((4,)), *layers, last])
    model.compile(keras.optimizers.SGD(0.01), "mse")
    return model.fit(X, X[:, :1], batch_size=2, shuffle=False, verbose=0).history


def train():
    return fit()


def go_wrong():
    fit(keras.layers.Lambda(lambda x: keras.ops.log(x - 2)))  # cause
