"""A user's own Layer, with one of each usual part. As a script, it is the command line with this model."""

import sys

from pdseg_quant import register_model
from pdseg_quant.paddle_api import paddle

nn, F = paddle.nn, paddle.nn.functional


def block(inputs, outputs, stride=1, groups=1):
    conv = nn.Conv2D(inputs, outputs, 3, stride, padding=1, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.ReLU())


@register_model("tiny")
class Tiny(nn.Layer):
    def __init__(self, num_classes):
        super().__init__()
        self.stem, self.depthwise, self.deep = block(3, 8, 2), block(8, 8, groups=8), block(8, 8)
        self.dropout = nn.Dropout(0.2)
        self.last_conv = nn.Conv2D(16, num_classes, 1)

    def forward(self, image):
        skip = self.stem(image)
        x = F.max_pool2d(skip, 2)
        x = self.dropout(x + self.deep(self.depthwise(x)))
        x = paddle.concat([F.interpolate(x, skip.shape[2:], mode="bilinear", align_corners=True), skip], 1)
        return F.interpolate(self.last_conv(x), image.shape[2:], mode="bilinear", align_corners=True)


@register_model("tiny_classifier")
class TinyClassifier(nn.Layer):
    def __init__(self, num_outputs):
        super().__init__()
        self.stem, self.deep = block(3, 16, 2), block(16, 16, 2)
        self.dropout, self.fc = nn.Dropout(0.1), nn.Linear(16, num_outputs)

    def forward(self, image):
        return self.fc(self.dropout(F.adaptive_avg_pool2d(self.deep(self.stem(image)), 1).flatten(1)))


if __name__ == "__main__":
    from pdseg_quant.cli import main

    sys.exit(main())
