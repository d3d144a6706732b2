"""A user's own torsos."""

import gin
import keras


@gin.configurable(denylist=["observations"])
def keras_torso(observations, l2=0.0, norm=False, dropout=0.0):
    penalty = keras.regularizers.L2(l2) if l2 else None
    x = keras.layers.Dense(8, kernel_regularizer=penalty)(observations)
    x = keras.layers.BatchNormalization(momentum=0.5)(x) if norm else x
    return keras.layers.Dropout(dropout)(x) if dropout else x
