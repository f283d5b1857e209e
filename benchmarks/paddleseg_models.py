"""Every model type that `paddleseg` registers: does our Graph match its Layer, and does it export in int8?

    python benchmarks/paddleseg_models.py OUT [TYPE ...] [--formats onnx paddle]

Each is built on a small backbone, with random weights, none of them zero, and with norm statistics from
noise, and saved as a .pdparams file. The error is the largest difference from the Layer's scores, over the
largest score. The int8 files are calibrated on that noise, and verified as `export_model` verifies them.
Random weights amplify rounding, so a file below 95% agreement passes as it would there: if no layer diverges,
and a nudge to the input moves the model as much. Results are kept in OUT, so that a sweep can be continued.
"""

import argparse
import json
import logging
import shutil
import signal
import time
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
import yaml
from sweep import write_data
from tabulate import tabulate

import pdseg_quant
from pdseg_quant.deploy.folder import write_files
from pdseg_quant.deploy.manifest import Manifest
from pdseg_quant.deploy.samples import VerificationSamples
from pdseg_quant.deploy.verification import Verifier
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.importing import tracing
from pdseg_quant.importing.paddle.traces import heads_of
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.models.paddleseg import build_network, model_problems, model_types
from pdseg_quant.paddle_api import paddle
from pdseg_quant.paddle_api.tracing import eagerly
from pdseg_quant.programs.simulator import Simulator
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.loading import load_trained

CLASSES, SIDE, TOLERANCE = 5, 64, 1e-3
RESNET = {"type": "ResNet18_vd", "output_stride": 8}
RESNET_50 = {"type": "ResNet50_vd", "output_stride": 8}  # for heads that assume its widths
VIT = {"type": "VisionTransformer", "img_size": SIDE, "embed_dim": 48, "depth": 4, "num_heads": 3}
_ON_RESNET = """ANN BiseNetV1 CCNet DeepLabV3 DMNet FCN GCNet GloRe PSPNet"""
_ALL_STAGES = {"backbone": RESNET, "backbone_indices": [0, 1, 2, 3]}
_WIDTHS = [64, 128, 256, 512]
_KERNELS = {"num_classes": CLASSES, "in_channels": 512}

# What each type needs beside its classes.
ARGUMENTS = {
    **{name: {"backbone": RESNET} for name in [*_ON_RESNET.split(), "DeepLabV3P", "DecoupledSegNet"]},
    **dict.fromkeys(["SFNet", "UPerNet"], _ALL_STAGES),
    "PointRend": _ALL_STAGES | {"fpn_inplanes": _WIDTHS},
    **{name: {"backbone": RESNET_50} for name in ("DNLNet", "EMANet", "GINet", "GSCNN", "ISANet")},
    "DANet": {"backbone": RESNET, "backbone_indices": [2, 3]},
    "ENCNet": {"backbone": RESNET, "use_se_loss": False},
    "FastFCN": {"backbone": RESNET, "use_se_loss": False},
    "PFPNNet": _ALL_STAGES | {"channels": 64, "fpn_inplanes": _WIDTHS},
    "OCRNet": {"backbone": RESNET, "backbone_indices": [2, 3]},
    "HRNetW48Contrast": {
        "backbone": {"type": "HRNet_W18_Small_V1"},
        "bb_channels": 240,
        "drop_prob": 0.1,
        "proj_dim": 32,
    },
    "MscaleOCRNet": {"backbone": {"type": "HRNet_W18_Small_V1"}},
    "KNet": {
        "backbone": RESNET,
        "backbone_indices": [3],
        "kernel_update_head_params": _KERNELS
        | {"out_channels": 512, "feedforward_channels": 64, "num_mask_fcs": 1, "conv_kernel_size": 1},
        "kernel_generate_head_params": _KERNELS | {"head_layer": "FCNKernelHead", "channels": 512},
        "num_stages": 1,
    },
    "ESPNetV1": {"num_classes": 19},  # it splits them five ways
    "LPSNet": {"depths": [1, 1, 1, 2, 2], "channels": [8, 24, 48, 96, 96], "scale_ratios": [1.0, 0.5]},
    "LRASPP": {"backbone": {"type": "MobileNetV3_large_x1_0"}},
    "MobileSeg": {"backbone": {"type": "MobileNetV2_x1_0"}},
    "PortraitNet": {"backbone": {"type": "MobileNetV2_x1_0"}},
    "PPMobileSeg": {"backbone": {"type": "MobileSeg_Tiny", "inj_type": "AAM", "out_feat_chs": [32, 64, 128]}},
    **{name: {"backbone": {"type": "STDC1"}} for name in ("PPLiteSeg", "STDCSeg")},
    "SegFormer": {"backbone": {"type": "MixVisionTransformer_B0"}, "embedding_dim": 64},
    "SegNeXt": {
        "backbone": {"type": "MSCAN_T"},
        "decoder_cfg": {"channels": 64, "ham_channels": 64, "ham_kwargs": {"MD_R": 16}},
    },
    "TopFormer": {"backbone": {"type": "TopTransformer_Tiny"}},
    "RTFormer": {"base_channels": 32, "head_channels": 64},
    "LinearSegmenter": {"backbone": VIT},
    "MaskSegmenter": {"backbone": VIT, "h_embed_dim": 48, "h_depth": 1, "h_num_heads": 3},
    "SegmentationTransformer": {"backbone": VIT, "backbone_indices": [0, 1, 2, 3]},
    "MLATransformer": {"backbone": RESNET, "in_channels": _WIDTHS, "mlahead_channels": 64},
    "UPerNetCAE": {
        "backbone": VIT | {"type": "CAE", "embed_dim": 768, "init_values": 0.1, "use_rel_pos_bias": True},
        "backbone_indices": [0, 1, 2, 3],
        **dict.fromkeys(["channels", "fpn_channels", "head_channels"], 768),
        "channels_fpn": [768] * 4,
    },
    "UPerNetViTAdapter": {"backbone": {"type": "ViTAdapter_Tiny"}, "backbone_indices": [0, 1, 2, 3]},
    "MaskFormer": {"backbone": {"type": "SwinTransformer_tiny_patch4_window7_224_maskformer"}},
}
SIDES = {"RTFormer": 128, "DDRNet_23": 128, "SegFormer": 128, "TopFormer": 128}


def layer_and_scores(model, images, weights):
    """Save a Layer whose norms fit `images`. Return its scores for them, and how many heads it trains."""
    paddle.seed(0)
    layer, batch = build_network(model), paddle.to_tensor(images)
    for weight in layer.parameters():  # a gain of zero would hide the attention that it scales
        if not (weight.stop_gradient or weight.numpy().any()):
            weight.set_value(paddle.uniform(weight.shape, min=0.05, max=0.2))
    for part in layer.sublayers():
        if hasattr(part, "_momentum"):
            part._momentum = 0.0
    with eagerly(), paddle.no_grad():
        heads = sum(isinstance(head, paddle.Tensor) for head in heads_of(layer(batch)))
        layer.eval()
        paddle.save(layer.state_dict(), str(weights))
        return layer(batch)[0].numpy(), heads


def try_model(name, folder, formats, row):
    side, model = SIDES.get(name, SIDE), {"type": name, "num_classes": CLASSES, **ARGUMENTS.get(name, {})}
    if problems := list(model_problems(model)):
        raise pdseg_quant.UserError(" ".join(problems))
    write_data(folder, (side, side), classes := model["num_classes"], True, 2)
    images = np.random.default_rng(1).normal(0, 0.4, (4, 3, side, side)).astype(np.float32)
    try:
        expected, heads = layer_and_scores(model, images, folder / "model.pdparams")
    except Exception as error:
        raise pdseg_quant.UserError(f"The Layer itself does not run: {error!r}") from error
    data = {"type": "Dataset", "dataset_root": str(folder), "num_classes": classes, "mode": "val"}
    data |= {"val_path": str(folder / "val.txt")}
    data["transforms"] = [{"type": "Resize", "target_size": [side, side]}, {"type": "Normalize"}]
    settings = {
        **{"train_dataset": data, "val_dataset": data, "model": model, "batch_size": 2, "iters": 0},
        "optimizer": {"type": "SGD"},
        "lr_scheduler": {"type": "PolynomialDecay", "learning_rate": 0},
        "loss": {"types": [{"type": "CrossEntropyLoss"}], "coef": [1] * heads},
    }
    (folder / "config.yml").write_text(yaml.safe_dump(settings))
    overrides = {"TEST.TEST_MODEL": folder / "model.pdparams", "FREEZE.FORMATS": formats}
    start = time.process_time()
    with mock.patch.object(tracing.log, "info") as fallback:  # it says so if it cannot read training mode
        cfg, checkpoint = load_trained(pdseg_quant.load_config(folder / "config.yml", overrides))
    row["modes"] = "evaluation" if fallback.called else "both"
    row["read_seconds"] = round(time.process_time() - start, 1)
    row["sizes"] = "one" if checkpoint.graph.size else "any"
    found = Simulator(checkpoint.graph)(images)
    row["error"] = float(f"{np.abs(found - expected).max() / np.abs(expected).max():.2g}")

    placed = place_quantizers(checkpoint.graph, QuantSettings.from_config(cfg.QUANT))
    trained = task_for(cfg).prediction_graph(calibrate(placed, [images], False, "cpu"))
    manifest = Manifest.describing(frozen := freeze(trained), cfg)
    runtimes = [runtime for each in write_files(frozen, folder, manifest).values() for runtime in each]
    verifier = Verifier(trained, manifest, cfg)
    results = verifier.measure(runtimes, VerificationSamples(cfg, manifest))
    for runtime, result in zip(runtimes, results, strict=True):
        verifier.check(runtime, result)
    row["agreement"] = round(min(result.agreement for result in results), 3)


class TooSlow(BaseException):
    """Not an Exception, which the reader would take for a fault of the Layer."""


def give_up(*_):
    raise TooSlow


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("types", nargs="*")
    parser.add_argument("--formats", nargs="+", default=["onnx"])
    parser.add_argument("--limit", type=float, default=300, help="CPU seconds for one type")
    args = parser.parse_args()
    signal.signal(signal.SIGPROF, give_up)
    logging.getLogger("pdseg_quant").setLevel(logging.ERROR)
    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in args.types or model_types():
        result, scratch = args.out / f"{name}.json", args.out / f"{name}.scratch"
        if not result.exists():
            row, start = {"type": name}, time.process_time()
            shutil.rmtree(scratch, ignore_errors=True)
            signal.setitimer(signal.ITIMER_PROF, args.limit)
            try:
                try_model(name, scratch, args.formats, row)
            except (pdseg_quant.UserError, pdseg_quant.RunError) as error:
                row["refused"] = str(error)[:500]
            except (Exception, TooSlow) as error:  # a fault of ours, which must not end the sweep
                traceback.print_exc()
                row["crashed"] = repr(error)[:500]
            signal.setitimer(signal.ITIMER_PROF, 0)
            shutil.rmtree(scratch, ignore_errors=True)
            result.write_text(json.dumps(row | {"cpu_seconds": round(time.process_time() - start)}))
            print(result.read_text(), flush=True)
        rows.append(json.loads(result.read_text()))
    print(tabulate(rows, "keys"))
    passed = sum("agreement" in row and row["error"] <= TOLERANCE for row in rows)
    print(f"{passed} of {len(rows)} match their Layer within {TOLERANCE} and export in int8.")


if __name__ == "__main__":
    main()
