import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from support.datasets import photo, save

from pdseg_quant.data.images import read_image
from pdseg_quant.errors import UserError

WIDE = np.random.default_rng(0).integers(0, 65536, (16, 24, 3), np.uint16)


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [
        *((suffix, photo()) for suffix in ("jpg", "png", "bmp", "tif", "ppm", "webp")),
        *((suffix, photo()[..., 0]) for suffix in ("jpg", "png", "bmp", "tif", "pgm")),
        *((suffix, WIDE[..., 0]) for suffix in ("png", "tif", "pgm")),
        *((suffix, WIDE) for suffix in ("png", "tif")),
    ],
)
def test_pixels_are_those_that_opencv_decodes(tmp_path, suffix, pixels):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), pixels)
    image = read_image(path, "rgb")
    assert image.dtype == np.uint8
    np.testing.assert_allclose(image, cv2.imread(str(path)), atol=pixels.dtype == np.uint16)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_turns_the_image_upright_once(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    stored = photo()
    path = save(tmp_path / f"a.{suffix}", stored, exif=exif)
    as_png = save(tmp_path / "reference.png", stored, exif=exif)
    np.testing.assert_array_equal(
        read_image(path, "rgb"), cv2.imread(str(path if suffix == "jpg" else as_png))
    )


def test_gray_gives_three_equal_channels(tmp_path):
    image = read_image(save(tmp_path / "a.png", photo()), "gray")
    np.testing.assert_allclose(image, np.dstack([photo() @ (0.299, 0.587, 0.114)] * 3), atol=0.51)


def test_the_fourth_channel_is_kept_only_for_rgba(tmp_path):
    rgba = np.dstack((photo(), photo(1)[..., 0]))
    path = save(tmp_path / "a.png", rgba)
    np.testing.assert_array_equal(read_image(path, "rgba"), rgba[..., [2, 1, 0, 3]])
    np.testing.assert_array_equal(read_image(path, "rgb"), rgba[..., [2, 1, 0]])
    with pytest.raises(UserError, match="no fourth channel"):
        read_image(save(tmp_path / "b.png", photo()), "rgba")


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "ppm", "gif", "webp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.1, 0.7])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut.{suffix}", photo(0, 64, 64))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=f"cut.{suffix} is (corrupt|not a)"):
        read_image(path, "rgb")


def test_float_pixels_are_refused_as_rgb(tmp_path):
    with pytest.raises(UserError, match="IMAGE_TYPE to bands"):
        read_image(save(tmp_path / "a.tif", np.ones((4, 4), np.float32)), "rgb")


@pytest.mark.parametrize("side", [12_500, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    path = save(tmp_path / "a.png", photo())
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(UserError, match="over 150,000,000 pixels"):
        read_image(path, "rgb")
