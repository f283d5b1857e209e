"""PaddleSeg 2.x as the oracle, and a tiny project of its kind with a network that its user registered."""

import os
import tempfile
from pathlib import Path

import yaml

from pdseg_quant.data.synthetic import write_shapes
from pdseg_quant.paddle_api import paddle

os.environ.setdefault("SEG_HOME", str(Path(tempfile.gettempdir(), "paddleseg-home")))  # made on import

import paddleseg
import paddleseg.deploy.export
from paddleseg.cvlibs import Config, SegBuilder, manager
from paddleseg.models import layers

__all__ = ["manager", "paddleseg"]

F = paddle.nn.functional


@manager.BACKBONES.add_component
class TinyBackbone(paddle.nn.Layer):
    def __init__(self, in_channels=3, pretrained=None):
        super().__init__()
        self.stem = layers.ConvBNReLU(in_channels, 8, 3, padding=1, stride=2)
        own = paddle.ParamAttr(learning_rate=0.5, regularizer=paddle.regularizer.L2Decay(0.05))
        self.conv = paddle.nn.Conv2D(8, 8, 3, padding=1, weight_attr=own)

    def forward(self, x):
        return F.relu(self.conv(self.stem(x)))


@manager.MODELS.add_component
class TinySeg(paddle.nn.Layer):
    def __init__(self, num_classes, backbone, pretrained=None):
        super().__init__()
        self.backbone = backbone
        self.head, self.aux = (paddle.nn.Conv2D(8, num_classes, 1) for _ in range(2))

    def forward(self, x):
        features = self.backbone(x)
        heads = [self.head, self.aux] if self.training else [self.head]
        return [F.interpolate(head(features), paddle.shape(x)[2:], mode="bilinear") for head in heads]


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.data, self.weights = self.folder / "data", self.folder / "output" / "model.pdparams"
        write_shapes(self.data, train=8, val=3, size=32)
        paddle.seed(0)
        builder = oracle(self.config())
        model, samples = builder.model, builder.train_dataset
        optimizer = paddle.optimizer.Adam(0.03, parameters=model.parameters())
        images, labels = (paddle.to_tensor([samples[i][key] for i in range(8)]) for key in ("img", "label"))
        for _ in range(40):
            sum(
                F.cross_entropy(x, labels.astype("int64"), axis=1, ignore_index=255) for x in model(images)
            ).backward()
            optimizer.step()
            optimizer.clear_grad()
        paddle.save(model.state_dict(), str(self.weights))

    def settings(self, train=None, val=(), **sections):
        data = {"type": "Dataset", "dataset_root": str(self.data), "num_classes": 4}
        normalize = {"type": "Normalize", "mean": [0.4, 0.5, 0.6], "std": [0.3, 0.25, 0.2]}
        train = [{"type": "RandomPaddingCrop", "crop_size": [24, 24]}] if train is None else train
        return {
            "batch_size": 2,
            "iters": 6,
            **{
                f"{mode}_dataset": data
                | {
                    "mode": mode,
                    f"{mode}_path": str(self.data / f"{mode}.txt"),
                    "transforms": [*steps, normalize],
                }
                for mode, steps in (("train", train), ("val", val))
            },
            "optimizer": {"type": "SGD", "momentum": 0.9, "weight_decay": 4e-5},
            "lr_scheduler": {"type": "PolynomialDecay", "learning_rate": 0.001, "end_lr": 0, "power": 0.9},
            "loss": {"types": [{"type": "CrossEntropyLoss"}], "coef": [1, 0.4]},
            "model": {"type": "TinySeg", "backbone": {"type": "TinyBackbone"}},
            **sections,
        }

    def config(self, **changes):
        with tempfile.NamedTemporaryFile("w", suffix=".yml", dir=self.folder, delete=False) as file:
            yaml.safe_dump(self.settings(**changes), file)
        return Path(file.name)


def oracle(config):
    return SegBuilder(Config(str(config)))
