"""Layers that between them use every op that the Paddle readers claim."""

import numpy as np

from pdseg_quant.paddle_api import paddle
from pdseg_quant.programs.simulator import Simulator

nn, F = paddle.nn, paddle.nn.functional


class Branches(nn.Layer):
    """A conv, then each function of its result as an output. A function may be a Layer."""

    def __init__(self, **functions):
        super().__init__()
        self.stem, self.functions = nn.Conv2D(3, 8, 1), functions
        self.layers = nn.LayerDict({name: f for name, f in functions.items() if isinstance(f, nn.Layer)})

    def forward(self, image):
        x = self.stem(image)
        return [function(x) for function in self.functions.values()]


# For each elementwise operator of a Graph, the Paddle that is read as it.
ELEMENTWISE = {
    "relu": F.relu,
    "relu6": F.relu6,
    "hard_swish": F.hardswish,
    "sigmoid": F.sigmoid,
    "hard_sigmoid": F.hardsigmoid,
    "gelu": F.gelu,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "elu": lambda x: F.elu(x, 0.7),
    "softplus": F.softplus,
    "tanh": paddle.tanh,
    "erf": paddle.erf,
    "exp": paddle.exp,
    "log": lambda x: paddle.log(F.sigmoid(x)),
    "sqrt": lambda x: paddle.sqrt(F.sigmoid(x)),
    "abs": paddle.abs,
    "power": lambda x: paddle.pow(x, 3.0),
    "clip": lambda x: paddle.clip(x, -0.3, 0.4),
    "scale": lambda x: paddle.scale(x, 2.0, 1.0, bias_after_scale=False),
    "add": lambda x: x + F.relu(x),
    "sub": lambda x: x - F.relu(x),
    "mul": lambda x: x * F.relu(x),
    "div": lambda x: x / paddle.exp(x),
    "maximum": lambda x: paddle.maximum(x, paddle.tanh(x)),
    "minimum": lambda x: paddle.minimum(x, paddle.tanh(x)),
}


def activations():
    return Branches(
        tanh_gelu=nn.GELU(approximate=True),
        prelu=nn.PReLU(8),
        one_slope=nn.PReLU(),
        selu=nn.SELU(),
        celu=nn.CELU(0.5),
        silu=nn.Silu(),
        mish=nn.Mish(),
        softplus=nn.Softplus(2),
        softsign=nn.Softsign(),
        log_sigmoid=nn.LogSigmoid(),
        hard_tanh=nn.Hardtanh(),
        log_softmax=nn.LogSoftmax(1),
        numbers=lambda x: 1 - 2 / (x.square() + 1) + (x.abs() + 1).rsqrt() - x / 3,
        normalize=F.normalize,
        add_n=lambda x: paddle.add_n([x, x, F.relu(x)]),
    )


def layers():
    return Branches(
        same=nn.Conv2D(8, 4, 4, stride=2, padding="same"),
        same_dilated=nn.Conv2D(8, 4, 3, dilation=2, padding="same"),
        valid=nn.Conv2D(8, 4, 3, padding="valid"),
        reflected=nn.Conv2D(8, 4, 3, padding=1, padding_mode="reflect"),
        grouped_up=nn.Conv2DTranspose(8, 4, 4, 2, 1, groups=2),
        same_up=nn.Conv2DTranspose(8, 4, 3, padding="same"),
        instance_norm=nn.InstanceNorm2D(8),
        same_max=nn.MaxPool2D(3, 2, "same"),
        same_average=nn.AvgPool2D(3, 1, "same"),
        global_max=nn.AdaptiveMaxPool2D(1),
        nearest=lambda x: F.interpolate(x, scale_factor=1.5),
        shrunk=lambda x: F.interpolate(x, scale_factor=0.7, mode="bilinear"),
        asymmetric=lambda x: F.interpolate(x, [9, 40], mode="bilinear", align_mode=1),
        one_row=lambda x: F.interpolate(x, [1, 5], mode="bilinear"),
        cubic=lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
        halved=lambda x: F.interpolate(x, paddle.shape(x)[2:] // 2, mode="bilinear", align_corners=True),
        channels_last=_Between(nn.Conv2D(8, 4, 3, data_format="NHWC"), (0, 2, 3, 1)),
        line=nn.Sequential(nn.Flatten(2), nn.Conv1D(8, 4, 3), nn.BatchNorm1D(4)),
    )


def assigned(x):
    y = x * 2
    y[:, 1:3] = paddle.tanh(x[:, :2])
    y[:, 0] = x[:, 4]
    y[:, 3::2] = 0.5
    return y


def moves():
    return Branches(
        zeros=nn.Pad2D([1, 2, 0, 3]),
        edge=nn.Pad2D([1, 2, 0, 3], "replicate"),
        wrap=nn.Pad2D([1, 2, 0, 3], "circular"),
        channels=lambda x: F.pad(x, [0, 0, 1, 2, 0, 0, 0, 0]),
        sliced=lambda x: x[:, 1:-2, ::2, 3:] * x[:, -1:, ::2, :-3],
        indexed=lambda x: x[:, 2],
        split=lambda x: paddle.concat(paddle.split(x, [3, -1, 2], 1)[::-1], 1),
        chunk=lambda x: paddle.stack(paddle.split(x, 2, 1), 2),
        unstack=lambda x: paddle.unstack(x, 1)[3].unsqueeze([1, -1]).squeeze(-1),
        gather=lambda x: paddle.gather(x, paddle.assign(np.array([5, 0, 5])), 1),
        roll=lambda x: paddle.roll(x, (-2, 3, 1), (2, 3, 1)),
        flip=lambda x: paddle.flip(x, [1]),
        assigned=assigned,
        expand=lambda x: paddle.expand(x.mean(1, keepdim=True), [-1, 3, -1, -1]),
        tile=lambda x: paddle.tile(x, [1, 2, 1, 3]),
        shuffle=nn.ChannelShuffle(2),
        pixels=nn.PixelShuffle(2),
        blocks=nn.Sequential(nn.AdaptiveAvgPool2D(4), nn.PixelUnshuffle(2)),
        reductions=lambda x: x.sum([1, 2]) + x.max(2).mean(1) - x.min([1, 2]),
    )


def windows():
    def unpooled(x):
        pooled, indices = F.max_pool2d(x, 2, 2, return_mask=True)
        return F.max_unpool2d(F.tanh(pooled), indices, 2, output_size=x.shape)

    def off_diagonal(x):
        scores = x.transpose([0, 1, 3, 2]) @ x
        return F.softmax(scores - paddle.diag(paddle.tile(paddle.full([1], np.inf), [paddle.shape(x)[3]])))

    odd = np.arange(8).reshape(8, 1, 1) % 2 == 1
    layer = Branches(
        unpooled=unpooled,
        off_diagonal=off_diagonal,
        unfold=nn.Unfold([3, 2], strides=[2, 1], paddings=[1, 0, 2, 1], dilations=[1, 2]),
        max_bins=nn.Sequential(nn.MaxPool2D(3, 2, 1), nn.AdaptiveMaxPool2D((6, 3))),
        line=lambda x: F.interpolate(x.mean(2), [11], mode="linear", data_format="NCW"),
        masked=lambda x: paddle.where(paddle.assign(odd), x, x.mean(1, keepdim=True)),
        detached=lambda x: x + F.relu(x).detach(),
        up=nn.Conv2DTranspose(8, 2, 3, 2, 1),
        back_up=lambda x: layer.layers["up"](x[:, :, ::2, ::2], output_size=x.shape[2:]),
    )
    return layer


class _Between(nn.Layer):
    def __init__(self, layer, perm):
        super().__init__()
        self.layer, self.perm = layer, perm

    def forward(self, x):
        return self.layer(x.transpose(self.perm)).transpose(np.argsort(self.perm).tolist())


def drop_path(x, rate, training):
    """As PaddleSeg and PaddleClas write it."""
    if not training:
        return x
    keep = paddle.to_tensor(1 - rate)
    shape = (paddle.shape(x)[0],) + (1,) * (x.ndim - 1)
    return x.divide(keep) * paddle.floor(keep + paddle.rand(shape, dtype=x.dtype))


class Transformer(nn.Layer):
    """A ViT for 16x16 images, which takes its sizes from `x.shape`."""

    def __init__(self, num_classes):
        super().__init__()
        self.patches, self.norm, self.qkv = nn.Conv2D(3, 8, 4, 4), nn.LayerNorm(8), nn.Linear(8, 24)
        self.token, self.positions = self.create_parameter([1, 1, 8]), self.create_parameter([1, 17, 8])
        self.gamma = self.create_parameter([8])
        self.register_buffer("mean", paddle.full([1, 3, 1, 1], 0.5))
        self.block = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu")
        self.head = nn.Linear(8, num_classes)

    def forward(self, image):
        x = self.patches(image - self.mean).flatten(2).transpose([0, 2, 1])
        x = paddle.concat([self.token.expand([x.shape[0], -1, -1]), x], 1) + self.positions
        batch, tokens, _ = x.shape
        qkv = self.qkv(self.norm(x)).reshape([batch, tokens, 3, 2, 4]).transpose([2, 0, 1, 3, 4])
        attended = F.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]).reshape([batch, tokens, 8])
        x = x + drop_path(self.gamma * attended, 0.1 / 7, self.training)
        return self.head(self.block(x)[:, 0])


class Windows(nn.Layer):
    """Swin's attention: padded to whole windows, with a table of relative positions, and perhaps shifted."""

    def __init__(self, shift, side=3):
        super().__init__()
        self.stem, self.qk, self.shift, self.side = nn.Conv2D(3, 8, 2, 2), nn.Linear(8, 16), shift, side
        self.table = self.create_parameter([(2 * side - 1) ** 2, 1])
        self.register_buffer("index", paddle.randint(0, 25, [side**2, side**2]))

    def windows(self, x):
        batch, height, width, channels = x.shape
        x = x.reshape([batch, height // self.side, self.side, width // self.side, self.side, channels])
        return x.transpose([0, 1, 3, 2, 4, 5]).reshape([-1, self.side**2, channels])

    def forward(self, image):
        x, side = self.stem(image), self.side
        batch, _, height, width = x.shape
        x = F.pad(x, [0, -width % side, 0, -height % side]).transpose([0, 2, 3, 1])
        rows, columns = x.shape[1:3]
        tokens = self.windows(paddle.roll(x, (-1, -1), (1, 2)) if self.shift else x)
        queries, keys = self.qk(tokens).chunk(2, -1)
        scores = paddle.bmm(queries, keys.transpose([0, 2, 1]))
        scores += paddle.index_select(self.table, self.index.flatten()).reshape([1, side**2, side**2])
        if self.shift:
            regions = paddle.zeros([1, rows, columns, 1])
            regions[:, -1:, :, :] = 1
            regions[:, :, -1:, :] = 2
            regions = self.windows(regions).squeeze(2)
            mask = -100.0 * (regions.unsqueeze(1) - regions.unsqueeze(2) != 0).astype("float32")
            scores = (scores.reshape([batch, -1, side**2, side**2]) + mask).flatten(0, 1)
        x = paddle.einsum("wij,wjc->wic", F.softmax(scores), tokens)
        x = x.reshape([batch, rows // side, columns // side, side, side, 8]).transpose([0, 5, 1, 3, 2, 4])
        return x.reshape([batch, 8, rows, columns])[:, :, :height, :width]


def results_of(layer, images):
    """What Paddle computes eagerly, in evaluation mode."""
    layer.eval()
    result = layer(paddle.to_tensor(images))
    return [each.numpy() for each in (result if isinstance(result, list) else [result])]


def assert_computes(graph, images, expected):
    found = Simulator(graph).tensors(images, graph.outputs)
    for name, array in zip(graph.outputs, expected, strict=True):
        assert found[name].shape == array.shape, name
        np.testing.assert_allclose(found[name], array, rtol=1e-4, atol=1e-4, err_msg=name)


def images_of(width, height, count=2, channels=3):
    return np.random.default_rng(0).normal(size=(count, channels, height, width)).astype("f")
