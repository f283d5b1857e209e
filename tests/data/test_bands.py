"""Images and masks with other depths and channel counts than 8-bit RGB."""

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support.datasets import data_config, photo, save, stripes

from pdseg_quant.data.images import read_image, read_picture, what_is_lost
from pdseg_quant.data.masks import Labelling
from pdseg_quant.data.preprocessing import Preprocessing, resample, warp
from pdseg_quant.errors import UserError

IDS = stripes([0, 1, 2])


def noise(bands, dtype=np.uint16, peak=10_000):
    return np.random.default_rng(0).uniform(0, peak, (20, 24, bands)).astype(dtype)


def write_tiff(path, pixels, layout="contig", **options):
    """As GDAL stores bands, by pixel or by band, as a stack of pages, or as tifffile does unasked."""
    pixels = np.atleast_3d(pixels)
    if layout == "default":
        tifffile.imwrite(path, pixels)
    elif layout == "pages" or pixels.shape[2] == 1:
        for band in pixels.transpose(2, 0, 1):
            tifffile.imwrite(path, band, append=True, **options)
    else:
        stored = pixels.transpose(2, 0, 1) if layout == "separate" else pixels
        options = {"photometric": "minisblack", "metadata": None} | options
        tifffile.imwrite(path, stored, planarconfig=layout, **options)
    return path


def write_png(path, pixels):
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    return path


def bands_preprocessing(mean, std):
    return Preprocessing.from_config(
        data_config(".", {"DATASET.IMAGE_TYPE": "bands", "MEAN": mean, "STD": std})
    )


@pytest.mark.parametrize("layout", ["contig", "separate", "pages", "default"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_band_is_read_at_full_precision(tmp_path, layout, dtype):
    for bands in (1, 2, 3, 4, 5, 16):
        pixels = noise(bands, dtype, 255 if dtype == np.uint8 else 10_000)
        path = write_tiff(tmp_path / f"{bands}.tif", pixels, layout)
        np.testing.assert_array_equal(read_image(path, "bands"), pixels.astype(np.float32), strict=True)


@pytest.mark.parametrize("compression", ["lzw", "deflate", "zstd", "packbits"])
def test_compressed_tiles_with_overviews(tmp_path, compression):
    path = write_tiff(tmp_path / "a.tif", noise(6), compression=compression, tile=(16, 16))
    write_tiff(path, noise(6)[::2, ::2], append=True, subfiletype=1)
    np.testing.assert_array_equal(read_image(path, "bands"), noise(6))


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_16_bit_png_keeps_its_low_bits(tmp_path, bands):
    np.testing.assert_array_equal(
        read_image(write_png(tmp_path / "a.png", noise(bands)), "bands"), noise(bands)
    )


def test_a_deep_ppm_keeps_its_numbers(tmp_path):
    for magic, bands in ((b"P5", 1), (b"P6", 3)):
        (tmp_path / "a.ppm").write_bytes(magic + b" 24 20 10000\n" + noise(bands).astype(">u2").tobytes())
        np.testing.assert_array_equal(read_image(tmp_path / "a.ppm", "bands"), noise(bands))


def test_what_has_no_data_gets_the_mean(tmp_path):
    pixels = np.float32([[[np.nan, 1], [-9999, np.inf], [3, 4]]])
    path = write_tiff(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, "-9999")])
    preprocessing = bands_preprocessing([7, 8], [2])
    np.testing.assert_array_equal(preprocessing.read(path), [[[7, 1], [7, 8], [3, 4]]])
    np.testing.assert_array_equal(
        preprocessing.normalize(preprocessing.read(path)), [[[0, 0, -2]], [[-3.5, 0, -2]]]
    )


def test_another_count_of_bands_is_refused(tmp_path):
    preprocessing = bands_preprocessing([7, 8], [2])
    with pytest.raises(UserError, match=r"a\.tif has 5 bands, but MEAN and STD are for 2"):
        preprocessing.read(write_tiff(tmp_path / "a.tif", noise(5)))
    with pytest.raises(UserError, match="has 24 bands"):
        preprocessing.from_array(noise(2).transpose(2, 0, 1))
    with pytest.raises(UserError, match="17 bands, and the limit is 16"):
        read_image(write_tiff(tmp_path / "b.tif", noise(17)), "bands")
    with pytest.raises(UserError, match="17 pages"):
        read_image(write_tiff(tmp_path / "c.tif", noise(17), "pages"), "bands")


@pytest.mark.parametrize("bands", [1, 5, 10])
def test_each_band_is_resized_and_padded_as_if_alone(bands):
    image, mean = noise(bands, np.float32), [100.0 * band for band in range(bands)]
    planes, shift = image.transpose(2, 0, 1), np.float32([[1, 0, 3], [0, 1, 0]])
    shrunk = np.dstack([cv2.resize(plane, (7, 9), interpolation=cv2.INTER_AREA) for plane in planes])
    np.testing.assert_allclose(resample(image, (7, 9)), shrunk, rtol=1e-5, strict=True)
    assert bands_preprocessing(mean, [1]).pad(image, (30, 30))[-1, -1].tolist() == mean
    assert warp(image, shift, (24, 20), tuple(mean))[0, 0].tolist() == mean


def test_mono_is_one_channel_of_luminance(tmp_path):
    preprocessing = Preprocessing.from_config(data_config(".", {"DATASET.IMAGE_TYPE": "mono"}))
    grey = (photo() @ (0.299, 0.587, 0.114))[..., None]
    for image in (
        preprocessing.read(save(tmp_path / "a.png", photo())),
        preprocessing.from_array(photo()[..., ::-1]),
        preprocessing.from_array(grey[..., 0].round().astype(np.uint8)),
    ):
        assert image.shape == grey.shape
        np.testing.assert_allclose(preprocessing.normalize(image)[0], grey[..., 0] / 127.5 - 1, atol=0.0041)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"DATASET.IMAGE_TYPE": "gray", "DATASET.DATA_DIM": 1}, "set that to mono"),
        ({"DATASET.IMAGE_TYPE": "bands", "MEAN": [1, 2], "STD": [1, 2, 3]}, "STD has 3 values"),
        ({"DATASET.IMAGE_TYPE": "bands", "MEAN": [1] * 17}, "1 to 16 bands"),
        ({"DATASET.IMAGE_TYPE": "bands", "AUG.TO_RGB": True}, "file's order"),
        ({"DATASET.IMAGE_TYPE": "bands", "FREEZE.END_TO_END": True}, "8-bit pixels"),
        ({"MEAN": [123.7, 116.3, 103.5]}, "from 0 to 1"),
    ],
)
def test_settings_that_do_not_fit_the_image_type(settings, message):
    with pytest.raises(UserError, match=message):
        data_config(".", settings)


def test_what_rgb_drops_is_said(tmp_path):
    four = noise(4, np.uint8, 255)
    for path, message in (
        (write_tiff(tmp_path / "a.tif", four, photometric="rgb", extrasamples=[0]), "4 bands"),
        (write_tiff(tmp_path / "b.tif", four[..., :3], "pages"), "3 pages, and only the first"),
        (write_png(tmp_path / "c.png", four), "alpha channel"),
        (write_png(tmp_path / "d.png", noise(3, peak=4095)), "nearly black"),
        (write_tiff(tmp_path / "e.tif", noise(3)), "reads the high 8"),
    ):
        assert message in what_is_lost(read_picture(path), "rgb")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", "rgb"), four[..., 2::-1])
    np.testing.assert_array_equal(read_image(tmp_path / "b.tif", "rgb"), four[..., [0, 0, 0]])
    opaque = np.dstack([photo(), np.full((16, 24), 255, np.uint8)])
    assert what_is_lost(read_picture(write_png(tmp_path / "f.png", opaque)), "rgb") is None


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_uncompressed_tiff_is_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for index, pixels in enumerate((photo()[..., 0], noise(4, np.uint8, 255), noise(1)[..., 0])):
        with Image.open(save(tmp_path / f"{index}.png", pixels, exif=exif)) as reference:
            expected = np.atleast_3d(ImageOps.exif_transpose(reference))
        path = save(tmp_path / f"{index}.tif", pixels, exif=exif)
        np.testing.assert_array_equal(read_image(path, "bands"), expected)


def test_a_lab_tiff_is_read_as_gray(tmp_path):
    grey = np.dstack([photo()[..., 0]] * 3)
    path = save(tmp_path / "a.tif", Image.fromarray(grey).convert("LAB"))
    np.testing.assert_allclose(read_image(path, "gray"), grey, atol=3)


@pytest.mark.parametrize("write", [write_png, write_tiff])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_masks_of_any_depth_give_their_ids(tmp_path, write, dtype):
    ids = IDS.astype(dtype)
    none, opaque = np.zeros_like(ids), np.full_like(ids, np.iinfo(dtype).max)
    layouts = [[ids] * 3, [ids, opaque], [ids] * 3 + [opaque], [none, ids], [opaque] * 3 + [ids]]
    for index, planes in enumerate(layouts):
        options = {"extrasamples": [2]} if write is write_tiff and len(planes) != 3 else {}
        options |= {"photometric": "rgb"} if write is write_tiff and len(planes) == 4 else {}
        path = write(tmp_path / str(index), np.dstack(planes), **options)
        np.testing.assert_array_equal(Labelling(3).read_mask(path), IDS, strict=True)


def test_a_pgm_mask_keeps_its_numbers_and_a_map_may_name_the_shown_levels(tmp_path):
    path = tmp_path / "a.pgm"
    path.write_bytes(b"P5 24 16 3\n" + IDS.tobytes())
    np.testing.assert_array_equal(Labelling(3).read_mask(path), IDS)
    np.testing.assert_array_equal(Labelling(3, label_map={0: 0, 85: 1, 170: 2}).read_mask(path), IDS)


def test_masks_whose_ids_are_unclear_are_refused(tmp_path):
    one_hot = np.eye(5, dtype=np.uint8)[IDS]
    strokes = stripes([(0, 0, 0, 0), (0, 0, 0, 255), (255, 0, 0, 255)])
    for path, message in (
        (write_tiff(tmp_path / "a.tif", one_hot), "5 channels that differ"),
        (write_tiff(tmp_path / "b.tif", one_hot[..., :2], "pages"), "2 channels that differ"),
        (write_png(tmp_path / "c.png", noise(3)), "3 channels that differ"),
        (write_png(tmp_path / "d.png", strokes), "both transparent and opaque"),
    ):
        with pytest.raises(UserError, match=message):
            Labelling(3).read_mask(path)
