"""Where the quantizers go. A change shows in reference/, which `pytest --update-references` rewrites."""

from pathlib import Path

import numpy as np
import pytest
from support.graphs import Builder

from pdseg_quant import UserError
from pdseg_quant.config.loading import checked_value
from pdseg_quant.graph.core import INPUT
from pdseg_quant.methods.calibration import calibrate
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings


def unit(net, x, name, activation="relu", filters=8, **conv):
    x = net.batch_norm(net.conv(x, filters, bias=False, name=name, **conv), f"{name}_norm")
    return net.op(activation, x, name=f"{name}_{activation}") if activation else x


def residual(net):
    pooled = net.pool("max_pool", unit(net, INPUT, "stem"), name="pool")
    branch = unit(net, unit(net, pooled, "first"), "second", None)
    merged = net.op("relu", net.op("add", branch, pooled, name="add"), name="add_relu")
    features = net.op("adaptive_avg_pool", merged, bins=(1, 1), name="average")
    net.linear(net.op("reshape", features, shape=(0, -1), name="flatten"), 4, name="classifier")


def squeeze_excite(net):
    x = unit(net, unit(net, INPUT, "expand", "relu6"), "depthwise", "hard_swish", groups=8)
    squeezed = net.conv(net.op("adaptive_avg_pool", x, bins=(1, 1), name="squeeze"), 8, 1, name="excite")
    gated = net.op("mul", x, net.op("sigmoid", squeezed, name="gate"), name="gated")
    normed = net.group_norm(net.conv(gated, 8, 1, name="project"), 2, "group_norm")
    net.conv(net.op("relu", normed, name="group_relu"), 4, 1, name="last_conv")


def silu(net):
    x = unit(net, INPUT, "expand", None)
    net.conv(net.op("mul", x, net.op("sigmoid", x, name="gate"), name="silu"), 4, 1, name="last_conv")


def decoder(net):
    skip = unit(net, INPUT, "skip")
    scaled = net.op("scale", unit(net, skip, "deep", stride=2), scale=0.1, bias=0.0, name="downscale")
    grown = net.resize(net.op("dropout", scaled, rate=0.9, name="dropout"), like=skip, name="grow")
    same_kind = net.op("concat", grown, skip, axis=1, name="join")
    mixed = net.op(
        "concat", same_kind, net.conv_transpose(scaled, 8, name="deconv"), axis=1, name="mixed_join"
    )
    net.resize(net.conv(mixed, 4, 1, name="last_conv"), factor=(2, 2), name="full_size")


def built(network):
    net = Builder()
    network(net)
    return net.graph()


def as_text(graph):
    lines = []
    for node in graph.nodes:
        attrs, note = node.attrs, node.attrs.get("float_reason", "")
        if node.op == "quantize":
            note = f"{'' if attrs['signed'] else 'u'}int{attrs['bits']} {node.params['range']}"
            note += " zero point" * ("zero_point" in node.params) + " knee" * ("knee" in attrs)
            note += " inherited" * attrs["inherited"] + f" {attrs.get('learned_by', '')}".rstrip()
        elif "weight_bits" in attrs:
            note = f"{attrs['weight_bits']}-bit weights" + " lsq" * ("stretch" in node.params)
        lines.append(f"{node.name} = {node.op}({', '.join(node.inputs)})" + (f"  # {note}" if note else ""))
    return "\n".join([*lines, f"return {', '.join(graph.outputs)}", ""])


CASES = {
    "residual": (residual, QuantSettings()),
    "residual_legacy": (residual, QuantSettings(scheme="legacy")),
    "residual_w4a4": (residual, QuantSettings(weight_bits=4, activation_bits=4)),
    "decoder_mixed_bits": (
        decoder,
        QuantSettings(
            weight_bits=4,
            activation_bits=3,
            activation_quantizer="pact",
            layer_bits=("de=W5", "deconv=A6", "last_conv=W2A4"),
        ),
    ),
    "squeeze_excite": (squeeze_excite, QuantSettings()),
    **{f"silu_{target}": (silu, QuantSettings(target_name=target)) for target in ("x86", "litert")},
    "decoder": (decoder, QuantSettings()),
    **{
        f"{network.__name__}_{target}": (network, QuantSettings(target_name=target))
        for network in (residual, squeeze_excite, decoder)
        for target in ("litert", "tensorrt")
    },
    "squeeze_excite_arm": (squeeze_excite, QuantSettings(target_name="arm")),
    "decoder_float_classifier": (
        decoder,
        QuantSettings(not_quant_pattern=("last_conv",), full_weight_range=True),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_placement_matches_the_reference(name, request):
    network, settings = CASES[name]
    text = as_text(place_quantizers(built(network), settings))
    reference = Path(__file__).parent / "reference" / f"{name}.txt"
    if request.config.getoption("--update-references"):
        reference.write_text(text)
    assert text == reference.read_text()


def test_a_pattern_that_matches_nothing_names_the_nearest_layer():
    with pytest.raises(UserError, match=r"'last_cnov' matches no layer.*nearest names are last_conv"):
        place_quantizers(built(decoder), QuantSettings(not_quant_pattern=("last_cnov",)))


def test_layer_bits_that_match_nothing_are_refused():
    with pytest.raises(UserError, match=r"LAYER_BITS 'dep' matches no layer.*nearest names are deep"):
        place_quantizers(built(decoder), QuantSettings(layer_bits=("dep=W4",)))


def test_a_whole_name_means_one_layer_and_a_final_softmax_stays_in_float():
    net = Builder()
    x = INPUT
    for name in ("stem", "conv1", "conv10", "conv2", "head"):
        x = net.conv(x, 4, name=name)
    output = net.op("softmax", x, axis=1)
    graph = place_quantizers(
        net.graph(), QuantSettings(weight_bits=3, layer_bits=("conv1=W5", "conv2=float"))
    )
    assert [node.attrs.get("weight_bits") for node in graph.nodes if node.op == "conv"] == [7, 5, 3, None, 7]
    assert graph.outputs == (output,)


def test_layer_bits_are_read_as_people_type_them():
    entries = checked_value(
        "QUANT.LAYER_BITS", "[backbone.layer1 = w4 a6, /head/Conv=a8, fc=Float]", "a test"
    )
    assert entries == ["backbone.layer1=W4A6", "/head/Conv=A8", "fc=float"]
    for entry in ("head", "head=", "head=W9", "head=4"):
        with pytest.raises(UserError, match="PATTERN=W4A8"):
            checked_value("QUANT.LAYER_BITS", entry, "a test")


def test_patterns_that_match_everything_are_refused():
    with pytest.raises(UserError, match="No layer is left"):
        place_quantizers(built(decoder), QuantSettings(not_quant_pattern=("e", "s")))


def test_a_gates_grid_holds_a_half_and_one_whatever_the_calibration():
    placed = place_quantizers(built(squeeze_excite), QuantSettings())
    graph = calibrate(placed, [np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype(np.float32)])
    scale = graph.grid(graph.by_name()["gate.q"]).scale
    assert (0.5 / scale, 1 / scale) == pytest.approx((127, 254))
