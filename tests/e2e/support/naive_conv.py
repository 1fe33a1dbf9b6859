"""A plain convolution of any numbers, and random geometry for it."""

import numpy as np


def convolve(x, weights, pad_value=0, *, group, pads, strides, dilations):
    rank = x.ndim - 2
    x = np.pad(
        x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=pad_value
    )
    spans = (np.array(weights.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[tuple(slice(None, None, step) for step in [1, 1, *strides, *dilations])]
    axes = ([1, *range(2 + rank, 2 + 2 * rank)], list(range(1, 2 + rank)))
    pairs = zip(np.split(windows, group, axis=1), np.split(weights, group), strict=True)
    return np.moveaxis(
        np.concatenate([np.tensordot(*pair, axes) for pair in pairs], axis=-1), -1, 1
    )


def random_convolution(random, most_channels):
    """The attributes, the weights' shape, and the shapes of three inputs."""
    rank, group = random.choice([1, 2, 2, 2, 3]), int(random.choice([1, 1, 2, 9, 20]))
    channels = 1 if group > 2 else random.integers(1, most_channels)
    filters = random.integers(1, 3 if group > 2 else 70)
    kernel = (
        random.integers(1, 4, rank)
        if random.random() < 0.6
        else np.full(rank, random.choice([1, 3]))
    )
    attributes = {
        "group": group,
        "pads": (random.integers(0, 3, 2 * rank) * random.integers(2)).tolist(),
        "strides": random.choice([1, 1, 2, 3], rank).tolist(),
        "dilations": random.choice([1, 1, 1, 2], rank).tolist(),
    }
    least = (kernel - 1) * attributes["dilations"] + 1
    inputs = [(group * channels, *(least + random.integers(0, 12 // rank, rank))) for _ in range(3)]
    return attributes, (group * filters, channels, *kernel), inputs
