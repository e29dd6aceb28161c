# copy: keras.src.layers.convolutional.base_depthwise_conv
# copy: keras.src.layers.convolutional.depthwise_conv2d
# copy: keras.src.layers.normalization.rms_normalization
# copy: keras.src.layers.reshaping.up_sampling2d
# copy: keras.src.layers.activations.prelu
import os

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras.src.layers.activations.prelu import PReLU
from keras.src.layers.convolutional.depthwise_conv2d import DepthwiseConv2D
from keras.src.layers.normalization.rms_normalization import RMSNormalization
from keras.src.layers.reshaping.up_sampling2d import UpSampling2D

keras.utils.set_random_seed(0)
image = keras.Input((10, 14, 5))
small = PReLU(shared_axes=[1, 2])(DepthwiseConv2D(2, strides=2, depth_multiplier=4)(image))
model = keras.Model(image, keras.layers.Dense(11)(UpSampling2D()(RMSNormalization()(small))))
model.compile(keras.optimizers.SGD(0.05), "mse")
images, targets = np.random.randn(3, 10, 14, 5), np.random.randn(3, 10, 14, 11)
for _ in range(2):
    print("loss", float(model.train_on_batch(images, targets)))
