"""A stand-in for a GPU. It computes on the CPU, but refuses a CPU tensor among its own, as a card does.

It also lists the operations that it is given, and records and replays them as a CUDA graph would: by address,
with every Python number frozen. `install` changes PyTorch for good, so call it in a process of its own.
"""

import contextlib
from types import SimpleNamespace

import torch
from torch.nn import functional as F
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

NAME, aten = "standin", torch.ops.aten
LOG = []  # of (name, shapes) for each operation that a card would run as a kernel or a copy
WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "to the host", "_unique2")
_graphs = []  # being recorded


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=torch.device(NAME, 0), **layout)
        made.inner = inner
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def __repr__(self):
        return f"OnDevice({self.inner})"

    def __deepcopy__(self, memo):
        made = OnDevice(self.inner.clone()).requires_grad_(self.requires_grad)
        made.__dict__.update({key: value for key, value in self.__dict__.items() if key != "inner"})
        return memo.setdefault(id(self), made)

    def tolist(self):
        return self.cpu().tolist()


def _written(function, args):
    marked = zip(function._schema.arguments, args, strict=False)
    return tree_leaves([given for each, given in marked if each.alias_info and each.alias_info.is_write])


def _run(function, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    ours, target = any(isinstance(each, OnDevice) for each in tensors), kwargs.get("device")
    if not ours and (target is None or torch.device(target).type != NAME):
        return function(*args, **kwargs)
    strays = [each for each in tensors if not isinstance(each, OnDevice) and each.ndim]
    if strays and function not in (aten.copy_.default, aten._to_copy.default):
        raise RuntimeError(f"{function}: expected all tensors to be on the same device, but found {NAME} and cpu")
    leaving = (target is not None and torch.device(target).type == "cpu") or (
        function is aten.copy_.default and args[0].is_cpu
    )
    name = "to the host" if leaving else function._schema.name.partition("::")[2]
    if _graphs and (strays or name in WAITS):
        raise RuntimeError(f"{function}: not permitted while a graph is being recorded")
    inner, named = tree_map_only(
        OnDevice, lambda each: each.inner, (args, kwargs | ({"device": "cpu"} if target else {}))
    )
    for graph in _graphs:
        graph.before += [(each, each.clone()) for each in _written(function, inner)]
    result = function(*inner, **named)
    if not function.is_view and not name.startswith(("empty", "new_empty", "_unsafe_view")):
        (_graphs[0].listed if _graphs else LOG).append((name, [tuple(each.shape) for each in tensors]))
        for graph in _graphs:
            graph.calls.append((function, inner, named, result))
    if leaving:
        return result
    return return_and_correct_aliasing(function, args, kwargs, tree_map_only(torch.Tensor, OnDevice, result))


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class Graph:
    def __init__(self):
        self.calls, self.before, self.listed = [], [], []

    @torch.no_grad()
    def replay(self):
        LOG.append(("replay", self.listed))
        for function, args, kwargs, results in self.calls:
            fresh = function(*args, **kwargs)
            tree_map(lambda old, new: old.copy_(new) if isinstance(old, torch.Tensor) else None, results, fresh)


@contextlib.contextmanager
def _recording(graph, **_):
    _graphs.append(graph)
    state = torch.get_rng_state()
    try:
        yield
    finally:
        _graphs.pop()
        torch.set_rng_state(state)
        for tensor, values in reversed(graph.before):  # recording computes nothing
            tensor.detach().copy_(values)


class _Module(backend_registration._DummyBackendModule):
    CUDAGraph, graph, stream = Graph, staticmethod(_recording), staticmethod(contextlib.nullcontext)
    free = 2**40

    def Stream(self):
        return SimpleNamespace(wait_stream=id)

    current_stream = Stream

    def manual_seed(self, seed):
        pass

    def synchronize(self):
        pass

    def mem_get_info(self):
        return self.free, self.free


def _gru_cell(given, state, given_weight, state_weight, given_bias, state_bias):
    """PyTorch expects a device to have a fused one."""
    first, second = (
        F.linear(given, given_weight, given_bias).chunk(3, 1),
        F.linear(state, state_weight, state_bias).chunk(3, 1),
    )
    reset, keep = (first[0] + second[0]).sigmoid(), (first[1] + second[1]).sigmoid()
    return (first[2] + reset * second[2]).tanh().lerp(state, keep)


def install():
    tensor = torch.tensor  # which makes its result where no dispatch mode sees it
    torch.tensor = lambda data, device="cpu", **named: tensor(data, **named).to(device or "cpu")
    OnDevice.new_tensor = lambda self, data: torch.tensor(data, self.device, dtype=self.dtype)
    torch._VF.gru_cell = _gru_cell
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.utils._foreach_utils._foreach_supported_types.append(OnDevice)
    _Factories().__enter__()
