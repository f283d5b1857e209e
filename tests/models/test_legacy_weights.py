import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pdseg_quant.errors import UserError
from pdseg_quant.models.legacy_weights import read_legacy_weights

# Paddle's old IR, which legacy's savers need, can only be chosen as a process starts.
SAVE = """
import sys, numpy as np, paddle
from paddle import ParamAttr, static
paddle.enable_static()
x = static.nn.conv2d(static.data("x", [1, 3, 8, 8]), 200, 3, param_attr="a/b/weights", bias_attr=False)
x = static.nn.batch_norm(
    x, param_attr=ParamAttr("n_bn_scale"), bias_attr=ParamAttr("n_bn_offset"),
    moving_mean_name="a/b/BatchNorm/moving_mean", moving_variance_name="n_bn_variance",
)
static.create_global_var([1], 7, "int64", persistable=True, name="@LR_DECAY_COUNTER@")
program, executor, out = static.default_main_program(), static.Executor(paddle.CPUPlace()), sys.argv[1]
executor.run(static.default_startup_program())
executor.run(program, {"x": np.ones((1, 3, 8, 8), "float32")})
kept = [variable for variable in program.list_vars() if variable.persistable]
np.savez(f"{out}/expected", **{variable.name: np.array(variable.get_value()) for variable in kept})
static.save(program, f"{out}/float/model")
static.save_vars(executor, f"{out}/variables", vars=kept)
static.save_vars(executor, f"{out}/exported", vars=kept, filename="__params__")
"""

# pickle.dumps({"w": np.array([1.5, -2], "float32")}, 2), in the opcodes that Python 2 uses for it
PYTHON_2 = (
    b"\x80\x02}q\x00U\x01wq\x01cnumpy.core.multiarray\n_reconstruct\nq\x02cnumpy\nndarray\nq\x03K\x00\x85q\x04"
    b"U\x01bq\x05\x87q\x06Rq\x07(K\x01K\x02\x85q\x08cnumpy\ndtype\nq\tU\x02f4q\nK\x00K\x01\x87q\x0bRq\x0c"
    b"(K\x03U\x01<q\rNNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tq\x0eb\x89U\x08\x00\x00\xc0?\x00\x00\x00\xc0q\x0f"
    b"tq\x10bs."
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("旧 weights")
    environment = {**os.environ, "FLAGS_enable_pir_api": "0"}
    subprocess.run([sys.executable, "-c", SAVE, folder], env=environment, check=True)
    return folder


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("where", ["float", "float/model.pdparams"])
def test_reads_what_static_save_wrote(saved, where):
    expected = dict(np.load(saved / "expected.npz"))
    del expected["@LR_DECAY_COUNTER@"]  # not a parameter
    assert len(expected) == 5
    assert_same(read_legacy_weights(saved / where), expected)


def test_reads_a_file_per_variable_among_other_files(saved, tmp_path):
    folder = shutil.copytree(saved / "variables", tmp_path / "copy")
    shutil.copy(saved / "float/model.pdmodel", folder / "__model__")
    (folder / "README.txt").write_text("trained on Cityscapes")
    (folder / ".keep").touch()
    assert_same(read_legacy_weights(str(folder)), dict(np.load(saved / "expected.npz")))


def test_reads_python_2_pickles(tmp_path):
    (tmp_path / "model.pdparams").write_bytes(PYTHON_2)
    assert_same(read_legacy_weights(tmp_path), {"w": np.array([1.5, -2], np.float32)})


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_reads_any_layout_of_array(tmp_path, protocol):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    arrays = {"fortran": np.asfortranarray(values), "empty": values[:0], "scalar": np.array(2.0)}
    stored = {**arrays, "big-endian": values.astype(">f4"), "StructuredToParameterName@@": {"a": "b"}}
    (tmp_path / "model.pdparams").write_bytes(pickle.dumps(stored, protocol))
    assert_same(read_legacy_weights(tmp_path), {**arrays, "big-endian": values})


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, cause in [(MakesFolder(), "mkdir"), (np.array([None]), "type O8")]:
        (tmp_path / "model.pdparams").write_bytes(pickle.dumps({"w": content}))
        with pytest.raises(UserError, match=f"more than named arrays.*{cause}"):
            read_legacy_weights(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", ["float/model.pdparams", "variables/n_bn_scale"])
def test_a_file_cut_anywhere_is_named(saved, tmp_path, file):
    whole, cut = (saved / file).read_bytes(), tmp_path / file.partition("/")[2]
    for length in [*range(40), len(whole) // 2, len(whole) - 1]:
        cut.write_bytes(whole[:length])
        with pytest.raises(UserError, match=f"{cut.name} is cut short"):
            read_legacy_weights(tmp_path)


def test_other_things_are_explained(saved, tmp_path):
    with pytest.raises(UserError, match="__params__ holds several tensors"):
        read_legacy_weights(saved / "exported")
    with pytest.raises(UserError, match=r"absent: No such file"):
        read_legacy_weights(tmp_path / "absent")
    with pytest.raises(UserError, match="holds no legacy weights"):
        read_legacy_weights(tmp_path)
    shutil.copytree(saved / "float", tmp_path / "final")
    with pytest.raises(UserError, match=r"Did you mean .*final.model\.pdparams"):
        read_legacy_weights(tmp_path)
