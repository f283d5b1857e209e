"""Each transform against PaddleSeg's, and the legacy keys against the samples that they always drew."""

import hashlib
import random

import cv2
import numpy as np
import pytest
from support.paddleseg2 import manager, paddleseg

from pdseg_quant import load_config
from pdseg_quant.config.components import REGISTERED, TRANSFORMS
from pdseg_quant.data.augmentation import Augmentation
from pdseg_quant.data.transforms import STEPS

FILL = {"im_padding_value": 30, "label_padding_value": 7}
CASES = [
    ("Resize", {"target_size": [50, 20]}),
    ("Resize", {"target_size": [128, 32], "keep_ratio": True, "size_divisor": 8}),
    *(("Resize", {"target_size": [31, 57], "interp": how}) for how in ("NEAREST", "CUBIC", "AREA", "RANDOM")),
    ("ResizeByLong", {"long_size": 77}),
    ("ResizeByShort", {"short_size": 51}),
    ("ResizeByShort", {"short_size": 90, "max_size": 100}),
    *(
        ("LimitLong", limits)
        for limits in ({"max_long": 33}, {"min_long": 99}, {"min_long": 9, "max_long": 99})
    ),
    ("Padding", {"target_size": [70, 64]}),
    *(("PaddingByAspectRatio", {"aspect_ratio": ratio, **FILL}) for ratio in (1, 2.1)),
    ("ResizeRangeScaling", {"min_value": 30, "max_value": 91}),
    ("ResizeStepScaling", {"min_scale_factor": 0.5, "max_scale_factor": 2.0}),
    ("ResizeStepScaling", {"scale_step_size": 0}),
    ("ScalePadding", {"target_size": [61, 61], **FILL}),
    *(("RandomPaddingCrop", {"crop_size": size}) for size in ([20, 30], [80, 20], [61, 44])),
    ("RandomCenterCrop", {"retain_ratio": [0.5, 0.75]}),
    ("RandomScaleAspect", {"min_scale": 0.2, "aspect_ratio": 0.6}),
    ("RandomHorizontalFlip", {}),
    ("RandomVerticalFlip", {"prob": 0.3}),
    ("RandomRotation", {"max_rotation": 40, **FILL}),
    ("RandomAffine", {"size": [48, 40], "translation_offset": 5}),
    ("RandomNoise", {"max_sigma": 30}),
    *(("RandomBlur", {"prob": 1, "blur_type": kind}) for kind in ("gaussian", "median", "blur", "random")),
    *(
        ("RandomDistort", {f"{each}_prob": float(each == kind) for each in kinds})
        for kinds in [("brightness", "contrast", "saturation", "hue", "sharpness")]
        for kind in kinds
    ),
]


class Draws:
    """The same quantile for every draw, so that the order of the draws does not matter."""

    def __init__(self, quantile, index):
        self.quantile, self.index = quantile, index

    def random(self):
        return self.quantile

    def uniform(self, low, high):
        return low + self.quantile * (high - low)

    def integers(self, low, high=None):
        low, high = (0, low) if high is None else (low, high)
        if (low, high) == (0, 10):  # PaddleSeg's coin
            return int(10 * self.quantile)
        return min(low + self.index, int(high) - 1)

    def normal(self, mean, sigma, shape):
        return mean + sigma * np.cos(np.arange(shape[0] * shape[1])).reshape(*shape[:2], 1)

    def choice(self, items):
        return items[self.integers(len(items))]

    def shuffle(self, items):
        items.insert(0, items.pop(self.integers(len(items))))

    permutation = staticmethod(list)


def pair():
    rng = np.random.default_rng(0)
    image = cv2.resize(rng.integers(40, 216, (9, 12, 3), np.uint8), (61, 44))
    return image, cv2.resize(rng.integers(4, size=(6, 7), dtype=np.uint8), (61, 44), interpolation=0)


def augmentation(size, **settings):
    return Augmentation(
        load_config(None, {"TRAIN_CROP_SIZE": size, "EVAL_CROP_SIZE": size, **settings}), (128,) * 3
    )


def test_every_transform_is_compared():
    theirs = manager.TRANSFORMS.components_dict
    packaged = {name for name in theirs if theirs[name].__module__.startswith("paddleseg.")}
    assert {name for name, _ in CASES} == STEPS.keys() == TRANSFORMS.keys() - {REGISTERED}
    assert packaged - STEPS.keys() == {"Compose", "Normalize", "GenerateInstanceTargets"}


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_a_transform_is_paddlesegs(name, arguments, monkeypatch):
    image, mask = pair()
    for draws in (Draws(0.15, 1), Draws(0.4, 2), Draws(0.8, 3)):
        with monkeypatch.context() as patch:
            for ours, theirs in {"uniform": "uniform", "integers": "randint", "normal": "normal"}.items():
                patch.setattr(np.random, theirs, getattr(draws, ours))
            patch.setattr(np.random, "shuffle", draws.shuffle)
            patch.setattr(random, "random", draws.random)
            patch.setattr(random, "choice", draws.choice)
            transform = paddleseg.transforms.Compose([manager.TRANSFORMS[name](**arguments)])
            expected = transform({"img": image.astype(np.float32), "label": mask, "gt_fields": ["label"]})
        augment = augmentation(expected["label"].shape[::-1], **{"AUG.STEPS": [{"type": name, **arguments}]})
        found, label = augment._steps[0](image, mask, draws)
        np.testing.assert_allclose(found[..., ::-1].transpose(2, 0, 1), expected["img"], atol=1)  # 8 bits
        np.testing.assert_array_equal(label, expected["label"])


def test_a_crop_that_one_class_fills_is_drawn_again():
    """PaddleSeg 2.8 returns the label as the image here, so it cannot be the oracle."""
    mask = np.repeat(np.uint8([0, 1]), 20)[None].repeat(8, 0)
    step = {"type": "RandomPaddingCrop", "crop_size": [8, 8], "category_max_ratio": 0.75, "loop_times": 200}
    augment, rng = augmentation((8, 8), **{"AUG.STEPS": [step]}), np.random.default_rng(0)
    assert all(0.25 < augment(np.dstack([mask] * 3), mask, rng)[1].mean() < 0.75 for _ in range(10))


@pytest.mark.parametrize(("channels", "dtype"), [(1, np.uint8), (4, np.uint8), (7, np.float32)])
def test_steps_keep_the_channels_and_their_type(channels, dtype):
    mask = pair()[1]
    image = np.dstack([mask * 50] * channels).astype(dtype)
    for name, arguments in CASES:
        if dtype == np.uint8 or not (
            name == "RandomDistort" or arguments.get("blur_type") in ("median", "random")
        ):
            sizes = {"TRAIN_CROP_SIZE": (16, 16), "EVAL_CROP_SIZE": (16, 16)}
            cfg = load_config(None, sizes | {"AUG.STEPS": [{"type": name, **arguments}]})
            found, _ = Augmentation(cfg, (128,) * channels)(image, mask, Draws(0.4, 4))
            assert (found.shape, found.dtype) == ((16, 16, channels), dtype), name


LEGACY = {
    "unpadding": {"AUG.FIX_RESIZE_SIZE": (50, 30), "AUG.FLIP": True, "AUG.FLIP_RATIO": 0.3},
    "stepscaling": {
        "AUG.RICH_CROP.ENABLE": True,
        "AUG.RICH_CROP.BLUR": True,
        "AUG.RICH_CROP.BLUR_RATIO": 0.4,
    },
    "rangescaling": {"AUG.MIN_RESIZE_VALUE": 20, "AUG.MAX_RESIZE_VALUE": 90, "AUG.MIRROR": False},
}
RELEASED = {
    "unpadding": "31fac57b22722579",
    "stepscaling": "da2180c350c99b64",
    "rangescaling": "1dc4286f29831819",
}


def legacy_digest(method):
    """Of what does not hang on the CPU's rounding: the masks, and where the random stream ends."""
    augment, digest = augmentation((40, 32), **{"AUG.AUG_METHOD": method}, **LEGACY[method]), hashlib.sha256()
    for seed in range(40):
        _, mask = augment(*pair(), rng := np.random.default_rng(seed))
        digest.update((b"" if method == "stepscaling" else mask.tobytes()) + rng.bytes(8))  # that one rotates
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("method", LEGACY)
def test_legacy_keys_draw_what_they_drew_before_they_were_steps(method):
    assert legacy_digest(method) == RELEASED[method]
