"""The Triton kernels, with no GPU: they equal the textbook in Triton's interpreter, and they compile for real cards."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="PyTorch brings Triton only on Linux")


def in_own_process(function, *arguments):
    """Triton decides whether to interpret when it is imported."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def interpreted():
    os.environ["TRITON_INTERPRET"] = "1"
    import torch

    from ocvqa.models.fast.cuda import reader as operators

    torch.manual_seed(0)
    seed, values = torch.tensor(2**40 + 12345), torch.randn(3, 1000)
    plain = operators.dropout(values, seed, 6, 0.6)
    operators.use_kernels("cpu")
    torch.testing.assert_close(operators.dropout(values, seed, 6, 0.6), plain)
    for heads, tokens, lengths, rate, scale in [
        (64, 19, [19, 3], 0.1, 1),
        (3, 34, [33, 1], 0.6, 1),
        (4, 6, [6, 4], 0.0, 12),
    ]:
        packed, lengths = (scale * torch.randn(2, tokens, 3, heads, 2)).requires_grad_(), torch.tensor(lengths)
        ours = operators.attend(packed, lengths, seed, 4, rate)[0]
        plain = operators.textbook_attention(packed.double(), lengths, seed, 4, rate).float()
        d_output = torch.randn_like(ours)
        found, wanted = ([each, *torch.autograd.grad(each, packed, d_output)] for each in (ours, plain))
        torch.testing.assert_close(found, wanted, atol=1e-5 * scale**3, rtol=1e-4)


def test_the_kernels_equal_the_textbook_with_their_gradients():
    in_own_process(interpreted)


def compiled(cache):
    os.environ["TRITON_CACHE_DIR"] = str(cache)
    import triton
    from triton.backends.compiler import GPUTarget

    from ocvqa.models.fast.cuda import triton_kernels as kernels

    sizes = {}
    for card, numbers in [(75, "*fp32"), (80, "*bf16"), (90, "*bf16")]:
        kinds = {"lengths": "*i64", "seed": "*i64", "log_sums": "*fp32", "site": "i32", "tokens": "i32", "count": "i32"}
        for kernel, heads in [(kernels.dropout_kernel, 0), (kernels.forward_kernel, 64), (kernels.backward_kernel, 64)]:
            known = kernels.constants(0.1, heads)
            signature = {name: "constexpr" if name in known else kinds.get(name, numbers) for name in kernel.arg_names}
            made = triton.compile(triton.compiler.ASTSource(kernel, signature, known), GPUTarget("cuda", card, 32))
            assert f".target sm_{card}" in made.asm["ptx"]
            sizes[card, kernel.__name__] = len(made.asm["cubin"])
    return sizes


def test_the_kernels_compile_for_turing_ampere_and_hopper(tmp_path):
    sizes = in_own_process(compiled, tmp_path)
    assert len(sizes) == 9 and min(sizes.values()) > 1000
