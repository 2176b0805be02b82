"""Small models of many architectures, with random weights, against what their library gives in the usual way."""

import numpy as np
import pytest
import timm
import torch
import transformers as T
from timm.models._hub import save_for_hf

from ocvqa.core.errors import InputError
from ocvqa.data.datasets.frozen import sample_images
from ocvqa.encoders.config import EncoderConfig
from ocvqa.encoders.encode_shard import tune_for_cpu
from ocvqa.encoders.encoder import BackboneEncoder, open_encoder, to_pixels
from ocvqa.encoders.inspection import _inspect_backbone, inspect_encoder
from ocvqa.encoders.sources.backbones import is_layer_norm
from ocvqa.encoders.sources.user_code import register_object

pytestmark = pytest.mark.xdist_group("backbones")


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def picture(size):
    return sample_images()[0].resize((size, size))


def enliven(model, run):
    """Give norms weights of their own and statistics that fit, so that a skipped or doubled one shows."""
    for module in model.modules():
        if is_layer_norm(module) and getattr(module, "weight", None) is not None:
            module.weight.uniform_(0.5, 1.5)
        if isinstance(module, torch.nn.Conv2d | torch.nn.BatchNorm2d):
            module.reset_parameters()
            module.momentum = 1.0
    if any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules()):
        model.train(), run()
    model.eval()


def tuned(folder, size, **settings):
    """An encoder as an encoding job has it: inspected, and tuned for the CPU."""
    encoder = BackboneEncoder(EncoderConfig(source=str(folder), size=size, precision="float32", **settings))
    _inspect_backbone(encoder, to_pixels([picture(size)], size))  # `inspect_encoder` would load it a second time
    encoder.backbone.final_norm = encoder.config.final_norm
    tune_for_cpu(encoder)
    return encoder


def ours(folder, size, stops=False, **settings):
    """Our tokens. With `stops`, check by hooks that the last layer to run is one that those tokens depend on."""
    encoder, pixels, ran = tuned(folder, size, **settings), to_pixels([picture(size)], size), []
    was_fast = encoder.fast_convolutions
    for module in encoder.backbone.model.modules():
        if list(module.parameters()) and not list(module.children()):
            module.register_forward_hook(lambda module, *_: ran.append(module))
    encoded = encoder(pixels)
    assert encoder.fast_convolutions is was_fast
    if stops:
        ran[-1].register_forward_hook(lambda module, inputs, output: output + torch.randn_like(output))
        disturbed = encoder(pixels)
        assert (disturbed.tokens != encoded.tokens).any() or (disturbed.global_tokens != encoded.global_tokens).any()
    return encoded


def assert_same(found, wanted):
    """`wanted` is a map (D, rows, columns), or square patches (N, D)."""
    grid = tuple(wanted.shape[1:]) if wanted.ndim == 3 else (round(len(wanted) ** 0.5),) * 2
    wanted = (wanted.flatten(1).T if wanted.ndim == 3 else wanted).numpy()
    assert (found.grid, found.tokens[0].shape) == (grid, wanted.shape)
    assert np.linalg.norm(found.tokens[0] - wanted) < 1e-3 * np.linalg.norm(wanted)


TINY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
VIT = TINY | {"patch_size": 16, "image_size": 64}
TEXT = TINY | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
ODD = {"image_mean": [0.3, 0.5, 0.7], "image_std": [0.2, 0.3, 0.4]}
ALL = slice(None)

# A configuration, a processor, the patches' place in the sequence, and the name of the final norm.
SEQUENCES = {
    "vit": (lambda: T.ViTConfig(**VIT), "ViT", slice(1, None), "layernorm"),
    "deit": (lambda: T.DeiTConfig(**VIT), "DeiT", slice(2, None), "layernorm"),
    "beit": (lambda: T.BeitConfig(**VIT, use_mean_pooling=False), "Beit", slice(1, None), "layernorm"),
    "dinov2": (lambda: T.Dinov2Config(**VIT), "Bit", slice(1, None), "layernorm"),
    "registers": (lambda: T.Dinov2WithRegistersConfig(**VIT), "Bit", slice(5, None), "layernorm"),
    "dinov3": (lambda: T.DINOv3ViTConfig(**VIT, num_register_tokens=8), "DINOv3ViT", slice(9, None), "norm"),
    "mae": (lambda: T.ViTMAEConfig(**VIT, mask_ratio=0.0), "ViT", slice(1, None), "layernorm"),
    "msn": (lambda: T.ViTMSNConfig(**VIT), "ViT", slice(1, None), "layernorm"),
    "ijepa": (lambda: T.IJepaConfig(**VIT), "ViT", ALL, "layernorm"),
    "clip": (lambda: T.CLIPVisionConfig(**VIT), "CLIP", slice(1, None), "post_layernorm"),
    "siglip": (lambda: T.SiglipConfig(vision_config=VIT, text_config=TEXT), "Siglip", ALL, "post_layernorm"),
    "naflex": (lambda: T.Siglip2VisionConfig(**TINY), "Siglip2", slice(16), "post_layernorm"),
    "aimv2": (lambda: T.Aimv2VisionConfig(**VIT), "CLIP", ALL, "rms_norm"),
    "yolos": (  # 25 tokens in all, which is a square too
        lambda: T.YolosConfig(**VIT | {"image_size": [64, 64]}, num_detection_tokens=8),
        *("Yolos", slice(1, 17), "layernorm"),
    ),
}


def saved(folder, config, processor, size):
    """A model with its processor in `folder`. Returns it, and a function that runs it in the usual way."""
    model, processor = T.AutoModel.from_config(config), getattr(T, f"{processor}ImageProcessor")(**ODD)
    options = {step: False for step in ("do_resize", "do_center_crop", "do_pad") if getattr(processor, step, False)}
    vision = getattr(model, "vision_model", model)

    def run(pictures=None):
        given = dict(processor(pictures or [picture(size)], return_tensors="pt", **options))
        if config.model_type == "vit_mae":
            given["noise"] = torch.arange(16.0)[None]
        return vision(**given, output_hidden_states=True)

    enliven(model, lambda: run([each.resize((size, size)) for each in sample_images()]))
    model.save_pretrained(folder), processor.save_pretrained(folder)
    return vision, run


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_vision_transformer_of_transformers(name, tmp_path):
    config, processor, patches, norm = SEQUENCES[name]
    model, run = saved(tmp_path, config(), processor, 64)
    stock = run()
    normed = getattr(model, norm)(stock.last_hidden_state) if name == "clip" else stock.last_hidden_state
    assert_same(ours(tmp_path, 64, final_norm=True), normed[0, patches])
    assert_same(ours(tmp_path, 64, stops=True, layer=2), stock.hidden_states[2][0, patches])
    setattr(model, norm, torch.nn.Identity())
    assert_same(ours(tmp_path, 64, stops=True), run().last_hidden_state[0, patches])


STAGES = {"depths": [1] * 4, "hidden_sizes": [8, 8, 16, 24]}
WINDOWS = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4}

# A configuration, a processor, and the place of the second stage among the hidden states.
PYRAMIDS = {
    "resnet": (lambda: T.ResNetConfig(embedding_size=8, **STAGES), "ConvNext", 2),
    "regnet": (lambda: T.RegNetConfig(embedding_size=8, groups_width=4, **STAGES), "ConvNext", 2),
    "convnext": (lambda: T.ConvNextConfig(**STAGES), "ConvNext", 2),
    "convnextv2": (lambda: T.ConvNextV2Config(**STAGES), "ConvNext", 2),
    "mobilenet": (lambda: T.MobileNetV2Config(depth_multiplier=0.1), "MobileNetV2", 1),
    "efficientnet": (
        lambda: T.EfficientNetConfig(width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128),
        *("EfficientNet", 2),
    ),
    "mobilevit": (lambda: T.MobileViTConfig(hidden_sizes=[16] * 3, neck_hidden_sizes=[8] * 6 + [16]), "MobileViT", 1),
    "segformer": (lambda: T.SegformerConfig(**STAGES, num_attention_heads=[1] * 4), "Segformer", 1),
    "poolformer": (lambda: T.PoolFormerConfig(**STAGES), "PoolFormer", 1),
    "swin": (lambda: T.SwinConfig(**WINDOWS), "ViT", 2),
    "swinv2": (lambda: T.Swinv2Config(**WINDOWS), "ViT", 2),
    "hiera": (lambda: T.HieraConfig(**WINDOWS), "Bit", 2),
}


@pytest.mark.parametrize("name", PYRAMIDS)
def test_a_hierarchical_model_of_transformers(name, tmp_path):
    config, processor, second = PYRAMIDS[name]
    stock = saved(tmp_path, config(), processor, 224)[1]()
    maps = stock.get("reshaped_hidden_states") or stock.hidden_states
    maps = [each.permute(0, 3, 1, 2) for each in maps] if name == "hiera" else maps
    last = stock.last_hidden_state if stock.last_hidden_state.ndim == 4 else maps[-1]
    assert_same(ours(tmp_path, 224, stops=True), last[0])
    assert_same(ours(tmp_path, 224, stops=True, layer=2), maps[second][0])
    if name.startswith("swin"):
        assert_same(ours(tmp_path, 224, final_norm=True), stock.last_hidden_state[0])


BLOCKS = {"embed_dim": 16, "depth": 3, "num_heads": 2}
TIMM = {
    "vit_tiny_patch16_224": BLOCKS,
    "deit_tiny_distilled_patch16_224": BLOCKS,
    "vit_small_patch14_reg4_dinov2": BLOCKS | {"img_size": 224},
    "aimv2_large_patch14_224": BLOCKS,
    "beit_base_patch16_224": BLOCKS,
    "eva02_tiny_patch14_224": BLOCKS,
    "cait_xxs24_224": BLOCKS,
    "xcit_nano_12_p16_224": BLOCKS,
    "pit_ti_224": {"depth": [1, 1, 1], "base_dims": [8, 8, 8]},
    "hiera_tiny_224": {"embed_dim": 8, "stages": [1, 2, 2, 2]},
    "swin_tiny_patch4_window7_224": WINDOWS,
    "pvt_v2_b0": {"depths": [1] * 4, "embed_dims": [8, 8, 10, 16]},
    "levit_128s": {"embed_dim": [32, 32, 32], "depth": [1, 1, 1]},
    "efficientvit_m0": {"depth": [1, 1, 1]},
    "test_convnext": {},
    "test_resnet": {},
    "test_efficientnet": {},
    "test_nfnet": {},
}
READ_WHOLE = {"test_resnet", "test_efficientnet", "test_nfnet"}  # CNNs, whose last layer is `forward_features`


def saved_timm(folder, name):
    model = timm.create_model(name, **TIMM[name])
    model.pretrained_cfg = model.pretrained_cfg | {"mean": ODD["image_mean"], "std": ODD["image_std"]}
    data = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224), "crop_pct": 1.0}
    transform = timm.data.create_transform(**data)
    enliven(model, lambda: model(torch.stack(list(map(transform, sample_images())))))
    save_for_hf(model, folder, model_args=TIMM[name], safe_serialization=True)
    return model, transform(picture(224))[None]


@pytest.mark.parametrize("name", TIMM)
def test_a_model_of_timm(name, tmp_path):
    model, pixels = saved_timm(tmp_path, name)
    maps = model.forward_intermediates(pixels, intermediates_only=True)
    last = model.forward_features(pixels) if name in READ_WHOLE else maps[-1]
    assert_same(ours(tmp_path, 224, stops=True), last[0])
    assert_same(ours(tmp_path, 224, stops=True, layer=2), maps[1][0])
    if name.startswith(("vit", "deit", "aimv2")):
        assert_same(ours(tmp_path, 224, final_norm=True), model.forward_features(pixels)[0, model.num_prefix_tokens :])


def test_a_tuned_resnet_gives_the_same_tokens_within_float16():
    encoder, pixels = tuned("timm/resnet18.a1_in1k", 128), to_pixels(sample_images(), 128)
    fast = encoder(pixels).tokens
    assert len(encoder.fast_convolutions.kernels) == 13  # every 3 × 3 convolution without a stride
    encoder.fast_convolutions = None
    np.testing.assert_allclose(fast, encoder(pixels).tokens, rtol=2**-11, atol=2e-4)


def test_a_cnn_that_cannot_take_channels_last_runs_as_written(tmp_path):
    model, pixels = saved_timm(tmp_path, "test_resnet")
    encoder = tuned(tmp_path, 224)
    encoder.backbone.model.layer1.register_forward_hook(lambda module, inputs, output: output.view(-1).view_as(output))
    assert_same(encoder(to_pixels([picture(224)], 224)), model.forward_features(pixels)[0])
    assert encoder.fast_convolutions is None


def test_a_timm_model_that_is_passed_as_an_object_is_read_by_timm_too(tmp_path):
    model, pixels = saved_timm(tmp_path, "hiera_tiny_224")
    settings = {"source": register_object(model, "hiera"), "mean": ODD["image_mean"], "std": ODD["image_std"]}
    with open_encoder(inspect_encoder(EncoderConfig(**settings, layer=3)).config) as encoder:
        found = encoder(to_pixels([picture(224)], 224))
    assert_same(found, model.forward_intermediates(pixels, intermediates_only=True)[2][0])


def test_a_subclass_of_a_timm_model_keeps_its_own_forward():
    class Mine(timm.models.VisionTransformer):
        def forward(self, images):
            return self.forward_features(2 * images - 1)

    source, pixels = register_object(Mine(**BLOCKS), "mine"), to_pixels([picture(224)], 224)
    found = []
    for layer in (2, "blocks.1"):
        with open_encoder(EncoderConfig(source=source, layer=layer)) as encoder:
            found.append((encoder(pixels).tokens.tolist(), encoder.flops(pixels, layer)))
    assert found[0] == found[1]


def test_final_norm_is_refused_where_it_would_do_nothing(tmp_path):
    saved_timm(tmp_path, "pit_ti_224")
    with pytest.raises(InputError, match="final_norm"):
        ours(tmp_path, 224, final_norm=True)


@pytest.mark.parametrize("queries", [16, 17, 101])
def test_a_detectors_queries_are_a_set_whatever_their_number(queries, tmp_path):
    resnet = T.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    sizes = {
        f"{half}_{name}": 2 for half in ("encoder", "decoder") for name in ("layers", "ffn_dim", "attention_heads")
    }
    config = T.DetrConfig(backbone_config=resnet, d_model=8, num_queries=queries, patch_size=16, **sizes)
    stock, found = saved(tmp_path, config, "Detr", 64)[1](), ours(tmp_path, 64, final_norm=True)
    assert found.grid is None and np.allclose(found.tokens, stock.last_hidden_state, atol=1e-4)
    with pytest.raises(InputError, match=r"encoder\.layers.*decoder\.layers"):
        ours(tmp_path, 64, layer=1)


def test_only_the_layers_that_are_read_are_run_and_charged(tmp_path):
    saved(tmp_path, T.ViTConfig(**VIT), "ViT", 64)
    encoder, pixels = BackboneEncoder(EncoderConfig(source=str(tmp_path), size=64)), to_pixels([picture(64)], 64)
    block = 17 * 16 * (6 * 16 + 2 * 17)
    assert [encoder.flops(pixels, layer) for layer in (1, 2)] == [16 * 16 * 768 + n * block for n in (1, 2)]


def test_a_processor_that_was_saved_with_its_tokenizer(tmp_path):
    from tokenizers import Tokenizer, models

    _, run = saved(tmp_path, T.SiglipConfig(vision_config=VIT, text_config=TEXT), "Siglip", 64)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(InputError, match="has no image processor"):
        ours(tmp_path, 64)
    words = T.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"a": 0}, unk_token="a")))
    T.SiglipProcessor(T.SiglipImageProcessor(**ODD), words).save_pretrained(tmp_path)
    assert_same(ours(tmp_path, 64, final_norm=True), run().last_hidden_state[0])


def test_checkpoints_of_a_transformers_model(tmp_path):
    base, _ = saved(tmp_path / "base", T.ViTConfig(**VIT), "ViT", 64)
    teacher, run = saved(tmp_path / "tuned", T.ViTConfig(**VIT), "ViT", 64)
    torch.save({"student": base.state_dict(), "teacher": teacher.state_dict(prefix="backbone.")}, tmp_path / "last.pt")
    for settings in [{"weights": "tuned/model.safetensors"}, {"weights": "last.pt", "weights_key": "teacher"}]:
        found = ours(
            tmp_path / "base", 64, final_norm=True, **settings | {"weights": str(tmp_path / settings["weights"])}
        )
        assert_same(found, run().last_hidden_state[0, 1:])
    with pytest.raises(InputError, match=r"several models: 'student', 'teacher\.backbone'"):
        ours(tmp_path / "base", 64, weights=str(tmp_path / "last.pt"))
    saved(tmp_path / "deeper", T.ViTConfig(**VIT | {"num_hidden_layers": 4}), "ViT", 64)
    with pytest.raises(InputError, match="has no place for"):
        ours(tmp_path / "base", 64, weights=str(tmp_path / "deeper/model.safetensors"))


def test_broken_folders_are_refused(tmp_path):
    T.BertModel(T.BertConfig(**TEXT)).save_pretrained(tmp_path / "bert")
    with pytest.raises(InputError, match="takes no images"):
        ours(tmp_path / "bert", 64)
    saved(tmp_path, T.ViTConfig(**VIT), "ViT", 64)
    for content, cause in [
        ((tmp_path / "bert/model.safetensors").read_bytes(), "weights lack"),
        (b"cut", "cannot load"),
    ]:
        (tmp_path / "model.safetensors").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            ours(tmp_path, 64)
