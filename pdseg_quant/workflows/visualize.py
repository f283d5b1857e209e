"""A checkpoint's masks, and the same drawn over the images."""

from __future__ import annotations

from pathlib import Path

from pdseg_quant.config import Config
from pdseg_quant.config.loading import on_device
from pdseg_quant.data.lists import has_list, list_path, read_list
from pdseg_quant.data.masks import encode_image, encode_mask, overlay
from pdseg_quant.data.memory import enough_memory
from pdseg_quant.data.preprocessing import resize_mask, size_of
from pdseg_quant.deploy.inference import mask_paths
from pdseg_quant.errors import UserError
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.outputs import Outputs
from pdseg_quant.programs.kernels import on_chosen_kernels
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.progress import track
from pdseg_quant.tasks.segmentation import Segmentation
from pdseg_quant.workflows.loading import load_trained

OVERLAYS = "overlays"


@on_chosen_kernels
def visualize(cfg: Config, folder: Path, most: int | None = None, use_gpu: bool = False) -> int:
    """Write STEM.png and overlays/STEM.jpg at each image's own size, and return the number of images."""
    if cfg.TASK != "segmentation":
        raise UserError(f"`vis` draws masks, and TASK is {cfg.TASK}. Export the model and use `infer`.")
    dataset = cfg.DATASET
    split = "test" if dataset.TEST_FILE_LIST or has_list(dataset, "test") else "val"
    listed = list_path(dataset, "vis" if dataset.VIS_FILE_LIST else split)
    entries = read_list(listed, dataset.DATA_DIR, dataset.SEPARATOR, need_labels=False)[:most]
    folder = folder.expanduser().resolve()
    targets = mask_paths([entry.image.absolute() for entry in entries], folder)
    overlays = {
        path: folder / OVERLAYS / path.relative_to(folder).with_suffix(".jpg") for path in targets.values()
    }
    outputs = Outputs("choose another --vis_dir")
    outputs.check([*targets.values(), *overlays.values()])
    cfg, checkpoint = load_trained(cfg)
    task = Segmentation(cfg)
    graph = task.prediction_graph(without_final_softmax(checkpoint.graph))
    prediction = task.prediction(graph)
    scorer = prediction.normalizing(Simulator(graph, on_device(cfg, use_gpu).DEVICE))
    for source, target in track(targets.items(), "Drawing", unit="images"):
        with enough_memory(source, prediction.memory_fix):
            image = prediction.preprocessing.read(source)
            mask = resize_mask(prediction.predict(scorer, [prediction.resize(image)])[0], size_of(image))
            outputs.write(target, encode_mask(mask))
            outputs.write(overlays[target], encode_image(overlay(image, mask), ".jpg"))
    return len(targets)
