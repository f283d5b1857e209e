"""Export the architectures of `sweep.py` to ONNX. Needs PyTorch, so it runs in an environment of its own.

    pip install torch torchvision timm segmentation-models-pytorch transformers onnx onnxscript
    python benchmarks/architectures.py OUT [NAME ...]

Weights are random. The architectures take turns at PyTorch's two exporters, with static and dynamic axes.
"""

import argparse
import functools
import itertools
from pathlib import Path

import segmentation_models_pytorch as smp
import timm
import torch
import torchvision
import transformers

CLASSES = 5
VARIANTS = ("script", "script_dyn", "dynamo", "script_dyn", "script", "dynamo_dyn")

# Each with the side of its input. A network that is built for one size gets its own.
_TIMM_AT_64 = """resnet10t resnetv2_50 seresnext26d_32x4d resnest14d res2net50_26w_4s skresnet18 ecaresnet26t
resnetblur18 tf_efficientnet_lite0 tf_efficientnetv2_b0 mixnet_s mobilenetv4_conv_small ghostnet_050
rexnet_100 lcnet_050 repvgg_a0 mobileone_s0 dla34 cspdarknet53 ese_vovnet19b_dw hrnet_w18_small
nf_regnet_b0 convnextv2_atto inception_next_atto poolformer_s12 focalnet_tiny_srf edgenext_xx_small
mobilevit_xxs mobilevitv2_050 pvt_v2_b0 efficientvit_b0 fastvit_t8 repvit_m0_9 xcit_nano_12_p16_224"""
_TIMM_AT_224 = """deit_tiny_distilled_patch16_224 swin_tiny_patch4_window7_224 levit_128s pit_ti_224
gmlp_ti16_224 efficientformerv2_s0 tiny_vit_5m_224 coat_lite_tiny"""
TIMM = {
    **dict.fromkeys(_TIMM_AT_64.split(), 64),
    **dict.fromkeys(_TIMM_AT_224.split(), 224),
    "maxvit_pico_rw_256": 256,
}
TORCHVISION = {
    **dict.fromkeys(["alexnet", "squeezenet1_1", "googlenet", "mnasnet0_5", "mobilenet_v3_small"], 64),
    **dict.fromkeys(["resnext50_32x4d", "swin_v2_t"], 64),
    "inception_v3": 299,
}
SMP = {
    "linknet": ("resnet18", 64),
    "manet": ("resnet18", 64),
    "pan": ("resnet18", 128),
    "deeplabv3": ("mobilenet_v2", 64),
    "upernet": ("resnet18", 192),
    "segformer": ("mit_b0", 64),
}
_SMALL = {"hidden_size": 96, "num_hidden_layers": 4, "num_attention_heads": 3, "image_size": 64}
TRANSFORMERS = {
    "ViTForImageClassification": _SMALL,
    "BeitForImageClassification": _SMALL | {"use_relative_position_bias": True},
    "Dinov2ForImageClassification": _SMALL | {"patch_size": 16},
    "CvtForImageClassification": {"depth": [1, 2, 3]},
    "MobileViTForSemanticSegmentation": {},
    "MobileNetV2ForSemanticSegmentation": {"output_stride": 8},
    "BitForImageClassification": {"depths": [1, 1, 1, 1]},
}


class Logits(torch.nn.Module):
    def __init__(self, kind, settings):
        super().__init__()
        model = getattr(transformers, kind)
        self.model = model(model.config_class(num_labels=CLASSES, **settings))

    def forward(self, image):
        return self.model(image).logits


def architectures():
    """By name, a function that builds the network, and the side of its input."""
    found = {}
    for name, side in TIMM.items():
        found[f"timm.{name}"] = functools.partial(timm.create_model, name, num_classes=CLASSES), side
    for name, side in TORCHVISION.items():
        build = functools.partial(torchvision.models.get_model, name, num_classes=CLASSES)
        found[f"torchvision.{name}"] = build, side
    for name, (encoder, side) in SMP.items():
        found[f"smp.{name}"] = functools.partial(smp.create_model, name, encoder, None, classes=CLASSES), side
    for name, settings in TRANSFORMERS.items():
        found[f"transformers.{name}"] = functools.partial(Logits, name, settings), 64
    return found


def awakened(model, side):
    """Many blocks start as the identity, behind a gain of zero, which would hide a wrong read of them."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.abs().max() < 1e-3:
                parameter.uniform_(0.05, 0.25)
        torch.optim.swa_utils.update_bn([torch.randn(8, 3, side, side)], model)
    return model.eval()


def options(variant, segments):
    free = (0, 2, 3) if segments else (0,)
    return {
        "script": {"dynamo": False},
        "script_dyn": {"dynamo": False, "dynamic_axes": {"input": {axis: f"d{axis}" for axis in free}}},
        "dynamo": {},
        "dynamo_dyn": {"dynamic_shapes": (dict.fromkeys(free, torch.export.Dim.AUTO),)},
    }[variant]


def export(name, build, side, variant, out):
    """Where PyTorch cannot export that variant, its default exporter gets a try with static axes."""
    torch.manual_seed(0)
    model = awakened(build(), side)
    for each in dict.fromkeys([variant, "dynamo"]):
        image = torch.randn(2 if each == "dynamo_dyn" else 1, 3, side, side)
        settings = options(each, name.startswith("smp") or "Segmentation" in name)
        try:
            path = out / f"{name}.{side}.{each}.onnx"
            torch.onnx.export(model, (image,), path, input_names=["input"], verbose=False, **settings)
        except Exception as error:  # PyTorch's exporters raise many kinds
            print(f"PyTorch cannot export {name} ({each}): {str(error).strip()[:160]}", flush=True)
        else:
            return print("wrote", path.name, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for (name, (build, side)), variant in zip(architectures().items(), itertools.cycle(VARIANTS)):
        if name in (args.names or [name]) and not any(args.out.glob(f"{name}.*.onnx")):
            export(name, build, side, variant, args.out)


if __name__ == "__main__":
    main()
