"""`init` on data as annotation tools and publishers lay it out."""

import json
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from support.datasets import photo, save, stripes

from pdseg_quant.config import load_config
from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.files import find_files, pictures_among
from pdseg_quant.data.formats import coco
from pdseg_quant.data.masks import PALETTE, Labelling
from pdseg_quant.data.samples import eval_samples, train_samples
from pdseg_quant.data.starter import masks_among, write_starter
from pdseg_quant.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
WIDTH, HEIGHT = 24, 16
TRIANGLE = [2.5, 1.2, 11.0, 3.7, 5.1, 14.0]


@pytest.fixture
def data(tmp_path):
    return tmp_path / "my data 数据"


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def photos(folder, *names):
    for name in names:
        save(folder / name, photo(list(f"{folder.name}{name}".encode())))


class Started:
    """What training gets from `init`'s files, by each image's path in the data."""

    def __init__(self, data, out=None):
        self.out = out or data.parent / "out"
        write_starter(data, self.out)
        self.cfg = cfg = load_config(self.out / "config.yaml")
        assert check_dataset(cfg, ["train", "val"]).errors == []
        self.names, self.labels, self.splits = cfg.DATASET.CLASS_NAMES, {}, {}
        for split, samples in (("train", train_samples(cfg)), ("val", eval_samples(cfg))):
            for row in samples.rows:
                masked = cfg.TASK == "segmentation"
                name = (row.image if masked else row.path).relative_to(data).as_posix()
                self.labels[name] = Labelling.from_config(cfg).read_mask(row.label) if masked else row.label
                self.splits[name] = split

    @property
    def val(self):
        return sorted(name for name, split in self.splits.items() if split == "val")

    @property
    def classes(self):
        return {name: self.names[label] for name, label in self.labels.items()}

    def has_everywhere(self, mask):
        return all(np.array_equal(found, mask) for found in self.labels.values())


def refused(data, message):
    with pytest.raises(UserError, match=message):
        write_starter(data, data.parent / "out")
    assert not (data.parent / "out").exists()


def write_coco(path, names, categories, shapes):
    """Each image gets all of `shapes`: a category id and a segmentation."""
    images = [
        {"id": 7 * n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(names)
    ]
    annotations = [
        {"image_id": image["id"], "category_id": category, "segmentation": outline, "bbox": [20, 2, 3, 4]}
        for image in images
        for category, outline in shapes
    ]
    content = {
        "images": images,
        "annotations": [each | {"id": n} for n, each in enumerate(annotations)],
        "categories": [{"id": n, "name": name, "supercategory": "pets"} for n, name in categories.items()],
    }
    write(path, json.dumps(content))
    return path


def test_coco_masks_are_those_of_pycocotools(data):
    speckles = np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.5
    speckles[:, :14] = speckles[:, 20:] = False
    compressed = rle.encode(np.asfortranarray(speckles))
    shapes = [
        (1, [TRIANGLE, [12, 0, 14, 0, 13, 9], [1, 1, 2, 2]]),
        (3, {"size": [HEIGHT, WIDTH], "counts": compressed["counts"].decode()}),
        (7, {"size": [HEIGHT, WIDTH], "counts": [21 * HEIGHT + 3, 20, 3 * HEIGHT - 23]}),
    ]
    for split in ("train", "val"):
        photos(data / f"{split}2017", "1.jpg", "2.jpg")
        path = data / f"annotations/instances_{split}2017.json"
        write_coco(path, ["1.jpg", "2.jpg"], {7: "bird", 1: "cat", 3: "dog"}, shapes)
    shutil.copy(path, path.with_name("person_keypoints_val2017.json"))
    reference = COCO(path)
    expected = sum(reference.annToMask(each) * each["category_id"] for each in reference.imgToAnns[0])
    found = Started(data)
    assert found.has_everywhere(expected)
    assert [found.names[n] for n in (0, 1, 3, 7)] == ["background", "cat", "dog", "bird"]
    assert found.val == ["val2017/1.jpg", "val2017/2.jpg"]


@pytest.mark.parametrize(
    ("categories", "used", "names"),
    [
        ({0: "pets", 1: "cat", 2: "dog"}, 2, ["background", "cat", "dog"]),  # Roboflow
        ({0: "cat", 1: "dog"}, 1, ["background", "cat", "dog"]),  # Label Studio
        ({0: "_background_", 1: "dog"}, 1, ["_background_", "dog"]),  # labelme2coco
        ({1: "background", 2: "cat", 3: "dog"}, 3, ["background", "cat", "dog"]),  # CVAT
        ({1000: "cat", 2000: "dog"}, 2000, ["background", "cat", "dog"]),
    ],
)
def test_coco_categories_as_tools_number_them(data, categories, used, names):
    photos(data / "images", "a.jpg", "b.jpg")
    paths = ["C:\\exports\\images\\a.jpg", "/home/me/B.JPG"]
    write_coco(data / "result.json", paths, categories, [(used, [TRIANGLE])])
    found = Started(data)
    assert found.names == names
    assert [found.names[mask[5, 5]] for mask in found.labels.values()] == ["dog", "dog"]


def test_coco_files_that_number_differently_are_joined_by_name(data):
    for split, categories, dog in (("train", {1: "cat", 2: "dog"}, 2), ("valid", {1: "dog"}, 1)):
        photos(data / split, "a.jpg")
        write_coco(data / split / "_annotations.coco.json", ["a.jpg"], categories, [(dog, [TRIANGLE])])
    assert [mask.max() for mask in Started(data).labels.values()] == [2, 2]


def test_coco_small_objects_stay_on_top_and_bare_boxes_are_ignored(data, caplog):
    photos(data, "a.jpg", "b.jpg")
    shapes = [(1, [TRIANGLE]), (2, [[0, 0, 18, 0, 18, 16, 0, 16]]), (1, [])]
    write_coco(data / "a.json", ["a.jpg", "b.jpg"], {1: "cat", 2: "sofa"}, shapes)
    mask = Started(data).labels["a.jpg"]
    assert (mask[5, 5], mask[15, 17], mask[0, 23], np.sum(mask == 255)) == (1, 2, 0, 12)
    assert "2 boxes without an outline" in caplog.text


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, []), "only boxes"),
        ((5, [TRIANGLE]), "category 5"),
        ((1, {"size": [HEIGHT, WIDTH], "counts": [3, 4]}), "covers 7 pixels"),
        ((1, {"size": [HEIGHT, WIDTH], "counts": "34"}), "covers 7 pixels"),
        ((1, {"size": [WIDTH, HEIGHT], "counts": [384]}), "has the size"),
        ((1, [[0, 0, 1e12, 0, 0, 5]]), "far outside"),
    ],
)
def test_faulty_coco_is_refused(data, shape, message):
    photos(data, "a.jpg", "b.jpg")
    write_coco(data / "a.json", ["a.jpg", "b.jpg"], {1: "cat"}, [shape])
    refused(data, message)


def test_coco_that_is_doubled_cut_short_or_oversized_is_refused(data):
    photos(data, "a.jpg", "b.jpg")
    path = write_coco(data / "all.json", ["a.jpg", "b.jpg"], {1: "cat"}, [(1, [TRIANGLE])])
    shutil.copy(path, data / "copy.json")
    refused(data, "twice")
    (data / "copy.json").write_text("")
    refused(data, "copy.json is empty")
    path.write_bytes(path.read_bytes()[:-20])
    refused(data, "not valid COCO JSON")
    with path.open("r+b") as file:
        file.truncate(coco.MAX_BYTES + 1)
    refused(data, "over 1 GB")


def test_init_can_run_again_inside_the_data_and_replaces_no_mask_of_the_users(data):
    photos(data, "a.jpg", "b.jpg", "c.jpg")
    write_coco(data / "a.json", ["a.jpg", "b.jpg", "c.jpg"], {1: "cat"}, [(1, [TRIANGLE])])
    Started(data, data)
    write_coco(data / "a.json", ["a.jpg", "b.jpg"], {1: "cat", 2: "dog"}, [(2, [TRIANGLE])])
    assert [mask.max() for mask in Started(data, data).labels.values()] == [2, 2]
    assert sorted(path.name for path in data.glob("drawn_masks/*.png")) == ["a.png", "b.png"]
    Started(data, out := data.parent / "elsewhere")
    for edited in (save(out / "samples.png", photo()), save(out / "drawn_masks/a.png", stripes([0, 1]))):
        content = edited.read_bytes()
        shutil.rmtree(data / "drawn_masks", ignore_errors=True)
        for path in data.glob("*.txt"):
            path.unlink()
        with pytest.raises(UserError, match="no record of writing"):
            write_starter(data, out)
        assert edited.read_bytes() == content
        edited.unlink()


def yolo_square(label, left, top, right, bottom):
    corners = ((left, top), (right, top), (right, bottom), (left, bottom))
    return f"{label} " + " ".join(f"{x / WIDTH:.5f} {y / HEIGHT:.5f}" for x, y in corners)


@pytest.mark.parametrize(
    ("images", "labels", "files"),
    [
        (
            "images/S",
            "labels/S",
            {"data.yaml": "path: /x/images\ntrain: one\nval: two\nnames: {0: no, 1: 007}"},
        ),
        ("S/images", "S/labels", {"data.yaml": "train: ../one/images\nval: ../two/images\nnames: [no, 007]"}),
        (
            "images/S",
            "labels/S",
            {
                "data.yaml": "path: .\nTrain: Train.txt\nValidation: Validation.txt\nnames: [no, 007]",
                "Train.txt": "data/images/one/a.jpg",
                "Validation.txt": "data/images/two/a.jpg\ndata/images/two/empty.jpg",
            },
        ),
        ("S", "S", {"classes.txt": "no\n007"}),
    ],
    ids=["Ultralytics", "Roboflow", "CVAT", "beside"],
)
def test_yolo_polygons(data, images, labels, files):
    parts = ("one", "two") if "data.yaml" in files else ("train", "val")
    for part in parts:
        photos(data / images.replace("S", part), "a.jpg")
        write(
            data / labels.replace("S", part) / "a.txt",
            yolo_square(0, 5, 5, 8, 7),
            yolo_square(1, 2, 1, 11, 13),
        )
    val = images.replace("S", parts[1])
    photos(data / val, "empty.jpg")
    for name, text in files.items():
        write(data / name, text.replace("\n", "\r"))
    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    expected[1:14, 2:12], expected[5:8, 5:9] = 2, 1
    found = Started(data)
    assert (found.names, found.val) == (["background", "no", "007"], [f"{val}/a.jpg", f"{val}/empty.jpg"])
    assert not found.labels.pop(f"{val}/empty.jpg").any()
    assert found.has_everywhere(expected)


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ("0 0.5 0.5 0.2 0.2", "names: [cat]", "YOLO data .* only boxes"),
        ("0 2 1 11 1 11 13", "names: [cat]", "a.txt, line 1: .* from 0 to 1"),
        ("0 0.1 0.1 0.5 0.1 0.5 0.5 0.93", "names: [cat]", "x y pairs"),
        (yolo_square(1, 2, 1, 11, 13), "names: [cat]", "has the class 1"),
        (yolo_square(0, 2, 1, 11, 13), "names: [cat]\nnc: 2", "as many as `nc`"),
        (yolo_square(0, 2, 1, 11, 13), "names: [cat]\nkpt_shape: [2, 2]", "keypoints"),
    ],
)
def test_faulty_yolo_is_refused(data, row, settings, message):
    photos(data / "images", "a.jpg", "b.jpg")
    write(data / "labels/a.txt", row)
    write(data / "data.yaml", settings)
    refused(data, message)


def test_roboflow_keeps_its_names_and_values(data):
    for split in ("train", "valid"):
        write(data / split / "_classes.csv", "Pixel Value, Class", "0, background", "1, project", "2, 007")
        photos(data / split, "a_jpg.rf.0f3a.jpg")
        save(data / split / "a_jpg.rf.0f3a_mask.png", stripes([0, 2]))
    found = Started(data)
    assert found.names == ["background", "project", "007"]
    assert found.has_everywhere(stripes([0, 2]))
    shutil.rmtree(found.out)
    save(data / "valid/a_jpg.rf.0f3a_mask.png", stripes([0, 3]))
    refused(data, r"holds 3, which .*_classes\.csv does not have")
    write(data / "valid/_classes.csv", "Pixel Value, Class", "0, background", "1, cat")
    refused(data, "another _classes.csv")


def paletted(ids, colours):
    picture = Image.fromarray(ids)
    picture.putpalette(np.uint8(colours).tobytes())
    return picture


@pytest.mark.parametrize("kind", ["rgb", "palette", "grey"])
def test_cvat_colours_come_from_its_labelmap(data, kind):
    colours, ids = np.uint8([(0, 0, 0), (250, 50, 83), (9, 9, 9), (36, 179, 83)]), stripes([3, 0, 1])
    names = ["background", "zebra", "a: b", "ant"]
    rows = (f"{name}:{r},{g},{b}::" for name, (r, g, b) in zip(names, colours, strict=True))
    write(data / "labelmap.txt", "# label:color_rgb:parts:actions", *rows)
    mask = {"rgb": colours[ids], "palette": paletted(3 - ids, colours[::-1]), "grey": ids}[kind]
    for name, subset in (("day/1", "Train"), ("night/1", "Validation")):
        photos(data / "JPEGImages", f"{name}.PNG")
        save(data / f"SegmentationClass/{name}.png", mask)
        save(data / f"SegmentationObject/{name}.png", stripes([0, 9]))
        write(data / f"ImageSets/Segmentation/{subset}.txt", name)
    found = Started(data)
    assert (found.names, found.val) == (names, ["JPEGImages/night/1.PNG"])
    assert found.has_everywhere(ids)
    shutil.rmtree(found.out)
    write(data / "labelmap.txt", "zebra:red::")
    refused(data, "no class with its colour")
    shutil.rmtree(data / "JPEGImages")
    refused(data, "Save images")


def test_labelme_folders_are_joined_by_name(data):
    for name, labels in (("a_json", ["cat", "dog"]), ("b_json", ["dog"]), ("c", ["dog", "ant"])):
        photos(data / name, "img.png", "label_viz.png")
        save(data / name / "label.png", paletted(stripes(range(len(labels) + 1)), PALETTE))
        write(data / name / "label_names.txt", "_background_", *labels)
    found = Started(data)
    assert found.names == ["_background_", "ant", "cat", "dog"]
    for name, ids in (("a_json", [0, 2, 3]), ("b_json", [0, 3]), ("c", [0, 3, 1])):
        np.testing.assert_array_equal(found.labels[f"{name}/img.png"], stripes(ids))
    assert {path.name for path in masks_among(data, pictures_among(find_files(data)))} == {
        "label.png",
        "label_viz.png",
    }


def test_ade20k_ignores_0(data):
    rows = ["Idx\tRatio\tTrain\tVal\tName", "1\t0.1\t8\t3\twall", "2\t0.1\t8\t3\tbuilding, edifice"]
    write(data / "objectInfo150.txt", *rows)
    for split in ("training", "validation"):
        photos(data / "images" / split, "ADE_train_00000001.jpg")
        save(data / "annotations" / split / "ADE_train_00000001.png", stripes([0, 1, 2]))
    found = Started(data)
    assert found.names == ["wall", "building, edifice"]
    assert found.has_everywhere(stripes([255, 0, 1]))


@pytest.mark.parametrize("colours", [PALETTE[:3], np.uint8([(0, 0, 0), (200, 10, 10), (10, 10, 200)])])
def test_palette_grey_and_colour_masks_mean_the_same_classes(data, colours):
    ids = stripes([0, 1, 2])
    kinds = [paletted(ids, colours), ids, colours[ids], Image.fromarray(colours[ids]).convert("L")]
    for index, mask in enumerate(kinds):
        photos(data / "images", f"{index}.jpg")
        save(data / f"masks/{index}.png", mask)
    found = Started(data)
    assert len(found.names) == 3
    assert found.has_everywhere(ids)


def test_ids_beside_unknown_colours_are_not_guessed(data):
    photos(data / "images", "a.jpg", "b.jpg")
    save(data / "masks/a.png", stripes([0, 1]))
    save(data / "masks/b.png", stripes([(0, 0, 0), (200, 10, 10)]))
    refused(data, "class ids in some files and unknown colours in others")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.tif", "{}.png"),
        ("{}.png", "{}.tif"),
        ("scans/{}.png", "outlines/{}.png"),
        ("a/case{}.bmp", "b/case{}.bmp"),
        ("{}_scan.png", "{}_expert.png"),
    ],
)
def test_content_tells_an_image_from_its_mask(data, image, mask):
    for index in range(5):
        photos(data, image.format(index))
        save(data / mask.format(index), stripes([0, 255]))
    found = Started(data)
    assert sorted(found.labels) == [image.format(index) for index in range(5)]
    assert found.has_everywhere(stripes([0, 1]))
    assert masks_among(data, pictures_among(find_files(data))) == {data / mask.format(n) for n in range(5)}


WNIDS = ["n00000001", "n00000002"]


@pytest.mark.parametrize(
    "files",
    [
        {"val/val_annotations.txt": "v_2.JPEG\tn00000001\t0\t0\t9\t9\nv_1.JPEG\tn00000002\t0\t0\t9\t9"},
        {"LOC_val_solution.csv": "ImageId,PredictionString\nv_1,n00000002 1 2 3 4\nv_2,n00000001 1 2 3 4"},
        {f"Annotations/val/v_{n}.xml": f"<annotation><object><name>{WNIDS[-n]}</name>" for n in (1, 2)},
        {"ILSVRC2012_validation_ground_truth.txt": "1\n2", "map_clsloc.txt": "n00000002 1 b\nn00000001 2 a"},
        {"ILSVRC2012_validation_ground_truth.txt": "1\n2"},
    ],
    ids=["tiny", "Kaggle", "boxes", "devkit", "meta.mat"],
)
def test_imagenet_validation_images_get_their_classes(data, files):
    inner = "images" if "val/val_annotations.txt" in files else ""
    for wnid in WNIDS:
        photos(data / "train" / wnid / inner, f"{wnid}_0.JPEG")
    photos(data / "val" / inner, "v_1.JPEG", "v_2.JPEG")
    for name, text in (files | {"words.txt": "n00000001\ttench, Tinca tinca\nn00000002\tgoldfish"}).items():
        write(data / name, text)
    if list(files) == ["ILSVRC2012_validation_ground_truth.txt"]:
        refused(data, "needs the devkit's meta.mat")
        synsets = np.array(
            [(1, WNIDS[1], "b"), (2, WNIDS[0], "a")], [(key, "O") for key in ("ID", "WNID", "words")]
        )
        pytest.importorskip("scipy.io").savemat(data / "meta.mat", {"synsets": synsets[:, None]})
    found = Started(data)
    assert found.names == ["tench, Tinca tinca", "goldfish"]
    assert [found.labels[name] for name in sorted(found.labels)] == [0, 1, 1, 0]
    assert len(found.val) == 2


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,label", "{n}.jpg,{name}"),
        ("", "pics/{n}.jpg\t{name}"),
        ("My pets\n\nClass;Image Name;Weight", "{name};{n}.JPG;3,5"),
        ("\ufeffid,breed", "{n},{name}"),
        (",path,label_id,label", '{row},"C:\\pics\\{n}.jpg",{number},{name}'),
        ("filename, dog, cat", "{n}.jpg, {cat_not}, {number}"),
    ],
)
def test_a_table_of_names_and_classes(data, header, row):
    classes = {f"pics/{n}.jpg": ("dog", "cat")[n % 2] for n in range(3, 9)}
    photos(data, *classes)
    rows = (
        row.format(n=n, row=n - 3, name=name, number=n % 2, cat_not=1 - n % 2)
        for n, name in enumerate(classes.values(), 3)
    )
    write(data / "labels.csv", header, *rows)
    found = Started(data)
    assert found.classes == classes
    assert found.names == (["dog", "cat"] if "number" in row else ["cat", "dog"])


def test_a_table_keeps_its_numbers_and_splits(data):
    photos(data / "pics", "a.jpg", "b.jpg", "c.jpg")
    write(data / "pets.csv", "file,label,split", "a.jpg,1,train", "b.jpg,3.0,training", "c.jpg,3,valid")
    found = Started(data)
    assert (list(found.labels.values()), found.val) == ([1, 3, 3], ["pics/c.jpg"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["file,colour,size", "a.jpg,red,small", "b.jpg,blue,large"], "which of its columns"),
        (["file,label,split", "a.jpg,cat,train", "b.jpg,dog,holdout"], "the split 'holdout'"),
        (["file,author", "a.jpg,Ann", "b.jpg,Bo"], "which of its columns"),
        (["file,label", "a.jpg,cat", "a.jpg,dog"], "has two classes"),
        (["file,label", "a.jpg,cat", "b.jpg,Cat"], "two letter cases"),
        (["file,label", "a.jpg,cat, tabby", "b.jpg,dog"], "line 2 has more cells"),
        (["file,cat,dog", "a.jpg,1,1", "b.jpg,0,1"], "line 2 marks 2 classes"),
        (
            ["filename,class,xmin,ymin", "a.jpg,cat,1,2", "b.jpg,dog,3,4"],
            "annotations that `init` cannot use",
        ),
    ],
)
def test_an_unclear_table_is_refused(data, rows, message):
    photos(data, "part1/a.jpg", "part2/b.jpg")
    write(data / "pets.csv", *rows)
    refused(data, message)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("day/shot1.xml", "<annotation><object/></annotation>"),
        ("annotations.xml", '<annotations><image name="day/shot1.jpg"><polygon/></image></annotations>'),
        ("via.json", '{"x": {"filename": "shot1.jpg", "regions": []}}'),
        ("ann/shot1.jpg.json", '{"objects": []}'),
        ("masks.csv", "ImageId,EncodedPixels\nshot1.jpg,1 2"),
    ],
)
def test_annotations_that_are_not_used_stop_init(data, name, text):
    photos(data, "day/shot1.jpg", "day/shot2.jpg", "night/shot3.jpg", "night/shot4.jpg")
    write(data / name, text)
    refused(data, f"{name} holds annotations")


def test_other_annotations_stop_init_only_if_they_are_for_other_images(data, caplog):
    for name in ("car1", "car2"):
        photos(data / "train", f"{name}.jpg")
        save(data / f"train_masks/{name}_mask.gif", paletted(stripes([0, 1]), [(0, 0, 0), (255, 255, 255)]))
    write(data / "train_masks.csv", "img,rle_mask", "car1.jpg,1 1", "car2.jpg,1 1")
    assert Started(data, data.parent / "first").has_everywhere(stripes([0, 1]))
    assert "Did not use 1 annotation files" in caplog.text
    photos(data / "train", "car3.jpg")
    write(data / "train_masks.csv", "img,rle_mask", "car1.jpg,1 1", "car3.jpg,1 1")
    refused(data, "train_masks.csv holds annotations")
    (data / "train_masks.csv").unlink()
    save(data / "train_masks/car_three_mask.gif", stripes([0, 1]))
    refused(data, "1 masks have no image")


@pytest.mark.parametrize(
    "names", [("train2017", "val2017"), ("Train", "Test", "extra"), ("train_images", "more")]
)
def test_classes_named_like_splits_stop_init(data, names):
    photos(data, *(f"{name}/{name}{index}.jpg" for name in names for index in range(2)))
    refused(data, "named like splits")


def test_a_folder_of_masks_is_no_class(data):
    photos(data / "scans", "a.jpg", "b.jpg")
    for name in "xy":
        save(data / f"masks/{name}.png", stripes([0, 1]))
    refused(data, "holds masks, not a class")


@pytest.mark.parametrize(("bands", "dtype"), [(1, np.float32), (3, np.uint16), (4, np.uint8), (10, np.int16)])
def test_init_measures_the_training_images_bands(data, bands, dtype):
    rng = np.random.default_rng(0)
    images = (rng.uniform(0, 20, (3, HEIGHT, WIDTH, bands)) * np.arange(1, bands + 1)).astype(dtype)
    images[1] += 50
    for name, image in zip(("train/a", "train/b", "val/c"), images, strict=True):
        save(data / f"{name}_mask.png", stripes([0, 1]))
        tifffile.imwrite(
            data / f"{name}.tif", image.squeeze(), photometric="minisblack", planarconfig="contig"
        )
    cfg = Started(data).cfg
    assert (cfg.DATASET.IMAGE_TYPE, bands) == ("bands", cfg.DATASET.DATA_DIM)
    np.testing.assert_allclose(cfg.MEAN, images[:2].mean(axis=(0, 1, 2)), rtol=1e-3)
    np.testing.assert_allclose(cfg.STD, images[:2].std(axis=(0, 1, 2)), rtol=1e-3)
    rich = load_config(
        data.parent / "out/config.yaml", {"AUG.RICH_CROP": {"ENABLE": True, "BLUR": True, "BLUR_RATIO": 1}}
    )
    assert train_samples(rich).load(1, 0)["image"].shape == (bands, *cfg.TRAIN_CROP_SIZE[::-1])


def test_one_deep_image_among_photos_is_named(data, caplog):
    photos(data, "cat/a.jpg", "cat/b.jpg", "dog/c.jpg")
    save(data / "dog/deep.png", photo()[..., 0].astype(np.uint16) * 257)
    assert Started(data).cfg.DATASET.IMAGE_TYPE == "rgb"
    assert "deep.png has 16 bits" in caplog.text


def test_the_picture_of_samples_shows_a_rare_class(data):
    for index in range(20):
        save(data / f"images/{index}.png", np.full((HEIGHT, WIDTH, 3), (10 * index, 7, 201), np.uint8))
        save(data / f"masks/{index}.png", stripes([0, 1, 2 if index == 13 else 0]))
    with Image.open(Started(data).out / "samples.png") as picture:
        assert (np.asarray(picture) == (130, 7, 201)).all(axis=2).sum() > 10_000


@pytest.mark.parametrize("seed", range(3))
def test_coco_outlines_traced_from_masks_give_those_masks(data, seed):
    rng, ids = np.random.default_rng(seed), np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.fillPoly(ids, [rng.integers(0, (14, HEIGHT), (3, 2), np.int32)], 1)
    cv2.line(ids, (16, 0), (int(rng.integers(16, 22)), HEIGHT - 1), 2)  # a crack, which encloses nothing
    ids[-1, -1] = 2
    shapes = []
    for label in (1, 2):
        contours, _ = cv2.findContours(np.uint8(ids == label), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        shapes.append((label, [contour.ravel().tolist() for contour in contours]))
    photos(data, "a.jpg", "b.jpg")
    path = write_coco(data / "a.json", ["a.jpg", "b.jpg"], {1: "stain", 2: "crack"}, shapes)
    content = json.loads(path.read_text())
    for each in content["annotations"]:
        each["area"] = int(np.sum(ids == each["category_id"]))
    write(path, json.dumps(content))
    assert Started(data).has_everywhere(ids)
    write(path, json.dumps(json.loads(path.read_text(), parse_int=str)))  # as some converters write numbers
    assert Started(data, data.parent / "from text").has_everywhere(ids)


@pytest.mark.parametrize("area", [12, 12.0, 19, 20.5, None])
def test_coco_corners_stay_corners_unless_the_area_counts_the_edges(data, area):
    photos(data, "a.jpg", "b.jpg")
    path = write_coco(data / "a.json", ["a.jpg", "b.jpg"], {1: "cat"}, [(1, [[2, 2, 6, 2, 6, 5, 2, 5]])])
    write(path, path.read_text().replace('"bbox"', f'"area": {json.dumps(area)}, "bbox"'))
    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    expected[2:5, 2:6] = 1
    assert Started(data).has_everywhere(expected)


@pytest.mark.parametrize(
    "names", ["[background, cat, dog]", "[cat, background, dog]", "[cat, dog, background]"]
)
def test_yolos_own_background_is_class_0(data, names):
    order = names.strip("[]").split(", ")
    photos(data / "images", "a.jpg", "b.jpg")
    for name in "ab":
        rows = [
            yolo_square(order.index("dog"), 0, 0, 23, 15),
            yolo_square(order.index("background"), 0, 0, 11, 15),
        ]
        write(data / f"labels/{name}.txt", *rows)
    write(data / "data.yaml", f"names: {names}")
    found = Started(data)
    assert found.names == ["background", "cat", "dog"] and found.has_everywhere(stripes([0, 2]))


@pytest.mark.parametrize(
    ("settings", "names", "ids"),
    [
        ("names: [road, cat, dog, bird]", ["road", "cat", "dog", "bird"], [0, 1, 3]),
        (
            "names: [cat, bird]\nlabel_mapping: {-1: ignore_label, 0: ignore_label, 1: 0, 3: 1}",
            ["cat", "bird"],
            [255, 0, 1],
        ),
    ],
)
def test_ultralytics_masks_keep_their_names_and_mapping(data, settings, names, ids):
    for split in ("train", "val"):
        photos(data / "images" / split, "a.jpg")
        save(data / "masks" / split / "a.png", stripes([0, 1, 3]))
    write(data / "data.yaml", "masks_dir: masks", settings)
    found = Started(data)
    assert found.names == names and found.has_everywhere(stripes(ids))


COLOURS = np.uint8([(0, 0, 0), (250, 50, 83), (36, 179, 83)])
LABEL_COLORS = ("0 0 0 background", "250 50 83 zebra", "36 179 83 ant")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_cvats_cityscapes_has_its_own_classes(data, suffix):
    write(data / "label_colors.txt", *LABEL_COLORS)
    for subset, ids in (("Train", stripes([0, 1])), ("Test", stripes([2, 0]))):
        photos(data / "imgsFine/leftImg8bit" / subset, f"a_leftImg8bit.{suffix}")
        save(data / "gtFine" / subset / "a_gtFine_labelIds.png", ids)
        save(data / "gtFine" / subset / "a_gtFine_color.png", COLOURS[ids])
    found = Started(data)
    assert found.names == ["background", "zebra", "ant"]
    np.testing.assert_array_equal([*found.labels.values()], [stripes([0, 1]), stripes([2, 0])])


@pytest.mark.parametrize("start", ["", "/"])
def test_cvats_camvid_keeps_its_subsets(data, start):
    write(data / "label_colors.txt", *LABEL_COLORS)
    for subset in ("Train", "Validation", "Test"):
        photos(data / subset, "a.jpg")
        save(data / f"{subset}annot/a.png", COLOURS[stripes([2, 1])])
        write(data / f"{subset}.txt", f"{start}{subset}/a.jpg {subset}annot/a.png")
    found = Started(data)
    assert found.val == ["Validation/a.jpg"] and found.has_everywhere(stripes([2, 1]))


def test_a_table_of_colours_names_the_classes(data):
    for name in "ab":
        photos(data, f"{name}_sat.jpg")
        save(data / f"{name}_mask.png", COLOURS[stripes([0, 2])])
    write(data / "class_dict.csv", "name, r, g, b", "urban,36,179,83", "water,250,50,83", "unknown,0,0,0")
    found = Started(data)
    assert found.names == ["urban", "water", "unknown"] and found.has_everywhere(stripes([2, 0]))
    shutil.rmtree(found.out)
    write(data / "class_dict.csv", "name,r,g,b", "urban,0,0,0", "water,0,0,0")
    refused(data, "line 3: expected a class and its own colour")


def test_labelmes_older_voc_export_has_its_masks_beside_the_arrays(data):
    write(data / "class_names.txt", "_background_", "cat", "dog")
    for name in "ab":
        photos(data, f"JPEGImages/{name}.jpg", f"SegmentationClassVisualization/{name}.jpg")
        save(data / f"SegmentationClassPNG/{name}.png", paletted(stripes([0, 2]), PALETTE))
        write(data / f"SegmentationClass/{name}.npy")
    found = Started(data)
    assert found.names == ["_background_", "cat", "dog"] and found.has_everywhere(stripes([0, 2]))


def test_a_tiff_of_booleans_is_not_inverted(data):
    for name in "ab":
        photos(data, f"{name}.jpg")
        tifffile.imwrite(data / f"{name}_mask.tif", stripes([0, 0, 1]) > 0)
    assert Started(data).has_everywhere(stripes([0, 0, 1]))


def test_kittis_folders_are_no_classes(data):
    for index in range(3):
        photos(data / "image_2", f"{index}.png")
        for kind in ("semantic", "instance"):
            save(data / kind / f"{index}.png", stripes([0, index + 1]))
    refused(data, "holds masks, not a class")


def test_masks_in_a_format_that_is_not_read_stop_init(data):
    photos(data, "day/a.jpg", "day/b.jpg", "night/c.jpg", "night/d.jpg")
    write(data / "masks/a.nii.gz")
    refused(data, "seems to be a mask")


def test_what_class_folders_leave_out_or_join_is_said(data, caplog):
    photos(data, *(f"{site}/{name}/{site}{name}.jpg" for site in "xy" for name in ("cat", "dog", "no_label")))
    write(data / "x/cat/IMG_1.HEIC")
    assert Started(data).names == ["cat", "dog"]
    for words in (
        "2 images that have no label",
        "1 files in formats that are not read",
        "are one class, cat",
    ):
        assert words in caplog.text


@pytest.mark.parametrize("joined", ["scab rust", "rust|scab"])
def test_a_table_with_several_classes_in_a_cell_is_refused(data, joined):
    photos(data, *(f"{n}.jpg" for n in range(6)))
    write(data / "a.csv", "image,labels", *(f"{n}.jpg,{('scab', 'rust', joined)[n % 3]}" for n in range(6)))
    refused(data, "joins several of its classes")


def test_fastais_column_is_the_split(data):
    photos(data, *(f"{n}.jpg" for n in range(6)))
    write(data / "a.csv", "name,label,is_valid", *(f"{n}.jpg,{'ab'[n % 2]},{n < 3}" for n in range(6)))
    assert Started(data).val == ["0.jpg", "1.jpg", "2.jpg"]
