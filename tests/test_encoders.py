"""The paper's two vision models at full size, against what transformers gives in the usual way."""

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, Dinov2Model, SiglipVisionModel

from ocvqa.encoders.config import EncoderConfig
from ocvqa.encoders.encode_shard import tune_for_cpu
from ocvqa.encoders.encoder import BackboneEncoder, to_pixels
from ocvqa.encoders.inspection import inspect_encoder
from ocvqa.encoders.pretrained import Pretrained
from ocvqa.encoders.representations import BACKBONES


@pytest.mark.parametrize(("name", "stock_class"), [("dinov2", Dinov2Model), ("siglip2", SiglipVisionModel)])
def test_builtin_encoder_matches_transformers(name, stock_class):
    config = EncoderConfig(source=BACKBONES[name].source, final_norm=True, precision="float32")
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8))
    encoder, inspection = BackboneEncoder(config), inspect_encoder(config)
    tune_for_cpu(encoder)
    assert encoder.fast_convolutions is None  # a transformer's arithmetic is left alone
    tokens, global_tokens, grid, _ = encoder(to_pixels([picture], config.size))
    assert tokens.shape[1:] == inspection.shape and grid[0] * grid[1] == tokens.shape[1]
    assert encoder.describe(None) == inspection.read

    folder = Pretrained(config.source).folder()
    pixels = AutoImageProcessor.from_pretrained(folder)(picture, do_resize=False, return_tensors="pt")
    with torch.no_grad():
        stock = stock_class.from_pretrained(folder)(**pixels)
    np.testing.assert_allclose(tokens, stock.last_hidden_state[:, -tokens.shape[1] :], rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(global_tokens, stock.pooler_output, rtol=2e-3, atol=2e-3)
