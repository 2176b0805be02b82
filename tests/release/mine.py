"""A slot model as a user brings one: each quarter of the picture is a slot, which holds its mean colour."""

import torch
from torch.nn.functional import adaptive_avg_pool2d


def encode(images):
    slots = adaptive_avg_pool2d(images, 2).flatten(2).mT
    return {"slots": slots, "masks": torch.eye(4).reshape(1, 4, 2, 2).repeat(len(images), 1, 1, 1)}
