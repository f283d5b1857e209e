"""What TensorRT's engines need of an NVIDIA GPU, against nvidia-smi and CuPy. It runs without Paddle."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

from pdseg_quant.deploy.runtimes import cuda, tensorrt

needs_gpu = pytest.mark.skipif(not cuda.capability(), reason="needs an NVIDIA GPU")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def choice():
    tensorrt._gpu.cache_clear()
    yield tensorrt._gpu
    tensorrt._gpu.cache_clear()


def on_gpu(cupy, buffer, like):
    """The buffer as CUDA's runtime library sees it, which is how TensorRT does."""
    memory = cupy.cuda.UnownedMemory(buffer.address, like.nbytes, buffer)
    return cupy.ndarray(like.shape, like.dtype, cupy.cuda.MemoryPointer(memory, 0))


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


@needs_gpu
def test_the_gpu_is_one_that_nvidia_smi_lists():
    query = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    listed = [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]
    assert (cuda.name(), cuda.capability()) in [(name, "SM" + cap.replace(".", "")) for name, cap in listed]


def test_a_hidden_gpu_is_no_gpu():
    code = "from pdseg_quant.deploy.runtimes import cuda; print(repr(cuda.capability()))"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=hidden, text=True).strip() == "''"


@needs_gpu
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_a_kernel_reads_what_was_written_and_its_result_comes_back(cupy, dtype):
    image = np.random.default_rng(0).integers(0, 100, (1, 360, 480, 3)).astype(dtype).transpose(0, 3, 1, 2)
    source, result = (in_another_thread(cuda.Buffer, image.shape, dtype) for _ in range(2))
    in_another_thread(source.write, image)
    on_gpu(cupy, result, image)[...] = on_gpu(cupy, source, image)[..., ::-1] * 2
    np.testing.assert_array_equal(in_another_thread(result.read), image[..., ::-1] * 2)


@needs_gpu
def test_a_buffer_gives_its_memory_back_in_any_thread(cupy):
    buffers = [cuda.Buffer((2**30,), np.uint8)]
    free = cupy.cuda.runtime.memGetInfo()[0]
    in_another_thread(buffers.clear)
    assert cupy.cuda.runtime.memGetInfo()[0] - free >= 2**30


@needs_gpu
def test_a_buffer_beyond_the_gpus_memory_is_a_memory_error(cupy):
    with pytest.raises(MemoryError, match="cuMemAlloc"):
        cuda.Buffer((cupy.cuda.runtime.memGetInfo()[1] + 1,), np.uint8)
    assert cuda.Buffer((1,), np.uint8).address


@needs_gpu
@pytest.mark.skipif(find_spec("tensorrt_rtx") is not None, reason="TensorRT for RTX is installed")
def test_a_gpu_without_tensorrt_is_named(choice, caplog):
    assert choice() == "" and f"{cuda.name()}: TensorRT for RTX is not installed" in caplog.text


@pytest.mark.parametrize(("capability", "chosen"), [("", ""), ("SM86", "SM86"), ("SM90", ""), ("SM87", "")])
def test_a_gpu_that_tensorrt_lacks_is_named_once(choice, monkeypatch, caplog, capability, chosen):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setattr(cuda, "capability", lambda: capability)
    monkeypatch.setattr(cuda, "name", lambda: "card")
    assert choice() == choice() == chosen
    warning = f"not on the card: TensorRT for RTX does not support {capability}"
    assert caplog.text.count(warning) == (capability != chosen)
