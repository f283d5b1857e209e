"""A tiny float checkpoint and its quantized form, with data, for tests of export and prediction."""

import numpy as np
from support.graphs import Builder, predict
from support.op_graphs import CLASSES, SIZE, config

from pdseg_quant.data.preprocessing import Preprocessing
from pdseg_quant.data.samples import EvalSamples, eval_samples
from pdseg_quant.data.synthetic import write_classes, write_clips, write_identities, write_shapes
from pdseg_quant.engine.checkpoint import Checkpoint, origin_of, save_checkpoint
from pdseg_quant.graph.core import INPUT
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def settings(root, folder, **overrides):
    usual = {
        "AUG__AUG_METHOD": "stepscaling",
        "AUG__TO_RGB": True,
        "MEAN": [0.45, 0.5, 0.55],
        "STD": [0.2, 0.25, 0.3],
        "DATASET__DATA_DIR": str(root / "data"),
        "TEST__TEST_MODEL": str(root / "quant"),
        "FREEZE__SAVE_DIR": str(folder),
        "FREEZE__FORMATS": ["onnx"],
    }
    return config(**usual | overrides)


def save_models(root):
    """Write data/, float/ and quant/ in `root`, and return it."""
    write_shapes(root / "data", train=1, val=4, size=SIZE)
    cfg = settings(root, root)
    samples, preprocessing = EvalSamples(cfg), Preprocessing.from_config(cfg)
    images = np.stack([preprocessing.normalize(samples.load(0, index)["image"]) for index in range(4)])
    net = Builder(size=SIZE)
    x = net.op("relu", net.batch_norm(net.conv(INPUT, 8, stride=2, name="stem")))
    x = net.op("relu", net.batch_norm(net.conv(x, 16, name="middle")), name="middle_relu")
    x = net.op("relu", net.conv(x, 16, name="kept"))
    net.resize(net.conv(x, CLASSES, kernel=1, name="classifier"), like=INPUT)
    save_checkpoint(Checkpoint(cfg, net.graph(), {}), root / "float")
    quantized = calibrate(place_quantizers(net.graph(), QuantSettings(not_quant_pattern=("kept",))), [images])
    save_checkpoint(Checkpoint(cfg, quantized, {}, origin=origin_of(root / "float")), root / "quant")
    return root


def whole_image_settings(root, task, folder, **overrides):
    usual = {"TASK": task, "AUG__AUG_METHOD": "resizedcrop", "DATASET__NUM_CLASSES": 4}
    return settings(root, folder, **usual | overrides)


def save_whole_image_models(root, task, softmax=False):
    """As `save_models`, for any other task. The last layer is fitted, so the model tells samples apart."""
    if task == "retrieval":
        write_identities(root / "data", train=4, unseen=4, images=5)
    else:
        write, count = (write_clips, 8) if task == "video" else (write_classes, 70)
        write(root / "data", train=4, val=count, classes=4)
    cfg = whole_image_settings(root, task, root)
    listed = eval_samples(cfg)
    samples = [listed.load(0, index) for index in range(len(listed))]
    frames = np.stack([sample["image"] for sample in samples]).reshape(-1, *SIZE[::-1], 3)
    images = Preprocessing.from_config(cfg).normalize_batch(frames)
    net = Builder(size=SIZE)
    x = net.op("relu", net.batch_norm(net.conv(INPUT, 8, stride=2, name="stem")))
    x = net.op("adaptive_avg_pool", net.op("relu", net.conv(x, 8, name="middle")), bins=(1, 1))
    x = net.op("reshape", x, shape=(0, -1))
    features = predict(net.graph(), images)
    labels = np.unique([sample["label"] for sample in samples], return_inverse=True)[1]
    targets = 4 * np.eye(4)[np.repeat(labels, len(images) // len(samples))]
    centred = features - features.mean(axis=0)
    weight = np.linalg.solve(centred.T @ centred + 0.002 * len(images) * np.eye(8), centred.T @ targets)
    x = net.linear(x, 4, name="fc")
    net.weights |= {"fc.weight": np.float32(weight), "fc.bias": np.float32(-features.mean(axis=0) @ weight)}
    if softmax:
        net.op("softmax", x, axis=1)
    save_checkpoint(Checkpoint(cfg, net.graph(), {}), root / "float")
    quantized = calibrate(place_quantizers(net.graph(), QuantSettings()), [images])
    save_checkpoint(Checkpoint(cfg, quantized, {}, origin=origin_of(root / "float")), root / "quant")
    return root
