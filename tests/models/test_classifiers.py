"""The oracle for the architectures is the number of parameters that timm's have."""

import math

import pytest
from paddle import nn
from support.networks import assert_is_the_layer, hollow_model, model_config, shapes

from pdseg_quant.errors import UserError
from pdseg_quant.graph.freeze import freeze
from pdseg_quant.graph.shapes import infer_shapes
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.models import registry
from pdseg_quant.models.timm_names import layer_paths


def config(name, task="classification", **options):
    return model_config(name, {".TASK": task}, **options)


@pytest.mark.parametrize(
    ("name", "width", "count"),
    [
        ("resnet18", 1, 11_689_512),
        ("resnet101", 1, 44_549_160),
        ("resnet18_vd", 1, 11_708_744),
        ("resnet50_vd", 1, 25_576_264),
        ("mobilenet_v2", 1, 3_504_872),
        ("mobilenet_v2", 0.5, 1_968_680),
        ("mobilenet_v3_large", 1, 5_483_032),
        ("mobilenet_v3_large", 0.75, 3_993_528),
        ("mobilenet_v3_small", 1, 2_542_856),
        ("mobilenet_v3_small", 0.5, 1_593_224),
    ],
)
def test_a_classifier_has_the_parameters_of_timms(name, width, count):
    found = shapes(hollow_model(config(name, WIDTH=width), 1000))
    assert sum(math.prod(shape) for path, shape in found.items() if "._" not in path) == count
    assert sorted(layer_paths(name).values()) == sorted(found)


@pytest.mark.parametrize(
    ("name", "side"), [("resnet18", 4), ("resnet18_vd", 4), ("mobilenet_v2", 2), ("mobilenet_v3_small", 2)]
)
def test_a_small_stem_leaves_more_pixels(name, side):
    graph = trace_model(config(name, "video", SMALL_STEM=True, DROPOUT_RATE=0.25), 7).graph
    found, nodes = infer_shapes(graph, (32, 32)), graph.by_name()
    assert found[nodes["summary.pool.adaptive_avg_pool"].inputs[0]][2:] == (side, side)
    assert found["fc"] == (1, 7) and nodes[nodes["fc"].inputs[0]].attrs == {"rate": 0.25}


@pytest.mark.parametrize(
    ("name", "task"),
    [("resnet18_vd", "classification"), ("mobilenet_v2", "video"), ("mobilenet_v3_small", "retrieval")],
)
def test_the_graph_that_a_run_starts_from_unchecked_is_the_layer(name, task):
    cfg = config(name, task, DROPOUT_RATE=0.1)
    assert_is_the_layer(trace_model(cfg, 7).graph, registry.build_model(cfg, 7), (50, 37))


def test_an_embedding_ends_in_a_norm_that_folds():
    graph = trace_model(config("mobilenet_v3_small", "retrieval", WIDTH=0.35), 24).graph
    assert [node.op for node in graph.nodes[-2:]] == ["linear", "batch_norm"]
    assert infer_shapes(freeze(graph), (32, 32))[freeze(graph).outputs[0]] == (1, 24)
    assert freeze(graph).nodes[-1].op == "linear"


@pytest.mark.parametrize(
    ("name", "task", "options", "message"),
    [
        ("unet", "video", {}, "for each pixel, but TASK is video.*resnet18"),
        ("resnet18", "segmentation", {}, "for each image, but TASK is segmentation.*unet"),
        ("mobilenetv2", "retrieval", {}, "Did you mean mobilenet_v2"),
        ("resnet18", "classification", {"WIDTH": 0.5}, "WIDTH is for MobileNets"),
        ("resnet18", "classification", {"DEFAULT_NORM_TYPE": "gn"}, "is for TASK segmentation"),
        ("unet", "segmentation", {"SMALL_STEM": True}, "no effect on segmentation"),
    ],
)
def test_a_model_or_key_of_another_task_is_refused(name, task, options, message):
    with pytest.raises(UserError, match=message):
        hollow_model(config(name, task, **options))


def test_a_users_layer_serves_a_task_whose_shape_it_gives(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    registry.register_model(
        "mine", lambda n: nn.Sequential(nn.Conv2D(3, n, 3), nn.AdaptiveAvgPool2D(1), nn.Flatten())
    )
    assert trace_model(config("mine", "retrieval"), 6).graph.weights["0.weight"].shape == (6, 3, 3, 3)
    with pytest.raises(UserError, match=r"must be \[N, 6, H, W\]"):
        trace_model(config("mine", "segmentation"), 6)
