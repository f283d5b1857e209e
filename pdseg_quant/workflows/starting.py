"""The state that a fresh run starts from: students pruned and quantized, and their teacher."""

from __future__ import annotations

import logging
import uuid
from contextlib import closing
from dataclasses import replace

from pdseg_quant.config import Config
from pdseg_quant.config.loading import flatten, with_overrides
from pdseg_quant.data.preprocessing import for_channels
from pdseg_quant.engine.checkpoint import Checkpoint, Origin, model_digest, origin_of
from pdseg_quant.engine.inference_images import inference_images
from pdseg_quant.engine.schedule import Schedule
from pdseg_quant.engine.students import starting_student, student_of
from pdseg_quant.engine.training_data import TrainingData
from pdseg_quant.errors import UserError
from pdseg_quant.graph.core import Graph
from pdseg_quant.graph.flops import flops
from pdseg_quant.graph.freeze import UNFITTED_BITS, dequantized, freeze, with_weight_bits
from pdseg_quant.graph.heads import without_final_softmax
from pdseg_quant.graph.members import PEER, TEACHER, joined, members
from pdseg_quant.importing.tracing import trace_model
from pdseg_quant.methods.calibration import calibrate, is_unlearnt_norm
from pdseg_quant.methods.fitting import with_biases_added_by
from pdseg_quant.methods.norm_statistics import NormEstimator, follows_batches
from pdseg_quant.methods.post_training import needs_fit, post_training
from pdseg_quant.methods.pruning import prune_on_images
from pdseg_quant.models.timm_weights import backbone_weights
from pdseg_quant.programs.optimizer import Policy
from pdseg_quant.programs.session import Session
from pdseg_quant.progress import Progress
from pdseg_quant.quant.learning import with_ranges_learned_by
from pdseg_quant.quant.placement import place_quantizers
from pdseg_quant.quant.settings import QuantSettings
from pdseg_quant.quant.weights_only import integers_pay, with_wide_activations
from pdseg_quant.tasks.registry import task_for
from pdseg_quant.workflows.classes import LABEL_KEYS, with_classes_of, with_classes_to_learn, with_own_classes
from pdseg_quant.workflows.late_fit import fits_after_training
from pdseg_quant.workflows.sources import (
    INPUT_KEYS,
    PRETRAINED,
    check_fits,
    legacy_weights,
    open_source,
    take_weights,
    with_pretrained_parts,
)

log = logging.getLogger(__name__)

_PRUNING_BATCHES = 8
_SETTLING_STEPS = 20


def opened_start(cfg: Config, quantize: bool) -> tuple[Config, Checkpoint | None]:
    """`cfg` with the classes that the run will have, and the checkpoint or model file that it starts from."""
    path = cfg.TRAIN.PRETRAINED_MODEL_DIR
    source = _opened(cfg, PRETRAINED) if path else None
    cfg = _with_input_for(source, cfg)
    # Float training that goes on from a model is fine-tuning, whose classes may be any.
    retrains = not quantize and cfg.SOLVER.NUM_EPOCHS
    if retrains or not source or _outputs(source.cfg) != _outputs(cfg):
        return with_own_classes(cfg), source
    theirs, ours = flatten(source.cfg), flatten(cfg)
    for key in LABEL_KEYS:
        if theirs[key] != ours[key]:
            log.warning(f"{path} was trained with {key} {theirs[key]}, but this run has {ours[key]}.")
    if cfg.SOLVER.NUM_EPOCHS:
        return with_classes_to_learn(source.cfg, cfg, path), source
    return with_own_classes(with_classes_of(source.cfg, cfg, path)), source


def _outputs(cfg: Config) -> tuple[str, int]:
    return cfg.TASK, cfg.DATASET.NUM_CLASSES


def fresh_start(cfg: Config, source: Checkpoint | None, data: TrainingData, quantize: bool) -> Checkpoint:
    samples, chosen = len(data.samples), source and student_of(source, starting_student(cfg))
    in_float, trained = _float_student(cfg, chosen)
    teacher = _teacher(cfg, in_float.graph) if cfg.DISTILL.WEIGHT else None
    start = _prepared(in_float, trained, data, quantize)
    if cfg.MUTUAL.ENABLE:
        start = _with_peer(start, source, data, quantize)
    return replace(
        start,
        graph=joined(start.graph, teacher, TEACHER) if teacher else start.graph,
        run_id=uuid.uuid4().hex,
        step=Schedule(cfg.SOLVER, samples, cfg.BATCH_SIZE).first_step,
        samples=samples,
        origin=_float_origin(source, cfg) if quantize and source else None,
    )


def _float_origin(source: Checkpoint, cfg: Config) -> Origin | None:
    if not source.graph.quantized:
        return origin_of(cfg.TRAIN.PRETRAINED_MODEL_DIR)
    # With no steps it is still that model, only rounded otherwise.
    if cfg.SOLVER.NUM_EPOCHS or not (path := source.started_from):
        return None
    return replace(origin_of(path), whole=model_digest(path))


def _opened(cfg: Config, key: str) -> Checkpoint | None:
    source = open_source(cfg, key)
    ours = flatten(_with_input_for(source, cfg))
    theirs = flatten(source.cfg) if source else ours
    for name in INPUT_KEYS:
        if theirs[name] != ours[name]:
            log.warning(f"{ours[key]} was trained with {name} {theirs[name]}, but this run has {ours[name]}.")
    return source


def _with_input_for(source: Checkpoint | None, cfg: Config) -> Config:
    return for_channels(cfg, source.graph.channels) if source and source.own_graph else cfg


def _network_at(cfg: Config, key: str) -> Checkpoint:
    source = _opened(cfg, key)
    if source is None:
        raise UserError(f"{key} {flatten(cfg)[key]} is neither a pdseg-quant checkpoint nor a model file.")
    return student_of(source, 1)


def _float_student(cfg: Config, source: Checkpoint | None) -> tuple[Checkpoint, Graph | None]:
    """With the weights of TRAIN.PRETRAINED_MODEL_DIR if it is set, else of MODEL.PRETRAINED_BACKBONE.

    If they are those of a whole trained network, also that network, with any quantizers that it had.
    """
    task, path = task_for(cfg), cfg.TRAIN.PRETRAINED_MODEL_DIR
    own_graph, legacy_names = bool(source and source.own_graph), {}
    if source and own_graph:
        graph, policies = dequantized(source.graph), source.policies
        check_fits(graph, cfg, path, task.num_outputs)
    else:
        model = trace_model(cfg, task.num_outputs)
        graph, policies, legacy_names = model.graph, model.policies, model.legacy_names
    graph = replace(graph, weights=graph.weights | task.loss_weights())
    unset = list(graph.weights)
    if source:
        ranges = source.graph.range_keys
        graph, unset = take_weights(
            graph, {k: v for k, v in source.graph.weights.items() if k not in ranges}, path
        )
    elif path:
        graph, unset = take_weights(graph, legacy_weights(path, legacy_names), path)
    elif cfg.TRAIN.PRETRAINED_PARTS:
        graph = with_pretrained_parts(graph, cfg.TRAIN.PRETRAINED_PARTS)
    elif cfg.MODEL.PRETRAINED_BACKBONE:
        graph, _ = take_weights(graph, backbone_weights(cfg), cfg.MODEL.PRETRAINED_BACKBONE)
    if cfg.DISTILL.WEIGHT == 1:  # nothing would train the auxiliary heads or the loss's weights
        graph = graph.computing(graph.outputs[:1])
    policies = {**policies, **dict.fromkeys(task.loss_weights(), Policy())}
    policies = {key: policy for key, policy in policies.items() if key in graph.weights}
    shipped = graph.computing(graph.outputs[:1])
    untrained = shipped.weights.keys() & unset or any(is_unlearnt_norm(shipped, n) for n in shipped.nodes)
    trained = None if untrained else source.graph if source else graph
    pruned = bool(source and source.pruned)
    return Checkpoint(cfg, graph, policies, own_graph=own_graph, pruned=pruned), trained


def _prepared(student: Checkpoint, trained: Graph | None, data: TrainingData, quantize: bool) -> Checkpoint:
    cfg = student.cfg
    # One config serves `train` and then `train_quant`, and its pruning is meant once.
    if (cfg.PRUNE.RATIO or cfg.PRUNE.FLOPS_RATIO) and not student.pruned:
        student = replace(student, graph=_pruned(student.graph, cfg, data), own_graph=True, pruned=True)
    if not quantize:
        return student
    graph = _quantized(student.graph, trained, cfg, data)
    # Equalization may add nodes, and the weights would then be wrong in the network that the config builds.
    grown = len(dequantized(graph).nodes) > len(student.graph.nodes)
    return replace(student, graph=graph, own_graph=student.own_graph or grown)


def _quantized(graph: Graph, trained: Graph | None, cfg: Config, data: TrainingData) -> Graph:
    """Fitted if there are trained weights to round more coarsely than before, and else only calibrated."""
    graph, quant = _placed(graph, cfg), cfg.QUANT
    graph = with_biases_added_by(trained, graph) if trained else graph
    ranges = {"method": quant.CALIBRATION, "percentile": quant.CALIBRATION_PERCENTILE}
    can_fit = quant.POST_TRAINING and quant.SCHEME != "legacy" and quant.ENGINE == "native"
    if can_fit and trained and needs_fit(trained, graph):
        images, steps = inference_images(cfg, data.samples.rows), quant.POST_TRAINING
        full_integer = QuantSettings.from_config(quant).target.full_integer
        return post_training(
            graph, images, cfg.DEVICE, steps=steps, earlier=trained, full_integer=full_integer, **ranges
        )
    with closing(
        data.calibration_images(quant.CALIBRATION_BATCHES, "Calibrating activation ranges")
    ) as batches:
        calibrated = calibrate(graph, batches, cfg.SOLVER.NUM_EPOCHS > 0, cfg.DEVICE, **ranges)
    if trained and quant.CALIBRATION == "auto":
        calibrated = with_ranges_learned_by(trained, calibrated)
    if not integers_pay(calibrated, cfg.EVAL_CROP_SIZE):
        calibrated = with_wide_activations(calibrated)
    if not 0 < (cfg.SOLVER.NUM_STEPS or 0) < _SETTLING_STEPS:
        return calibrated
    # A first update can grow fresh weights fifty-fold. A moving average of their statistics would not catch
    # up in so short a run, and evaluation would overflow. So those norms keep the last batch's.
    fresh = {node.name for node in graph.nodes if is_unlearnt_norm(graph, node)}
    nodes = (
        replace(n, attrs={**n.attrs, "momentum": 0.0}) if n.name in fresh else n for n in calibrated.nodes
    )
    return replace(calibrated, nodes=(*nodes,))


def _placed(graph: Graph, cfg: Config) -> Graph:
    settings = QuantSettings.from_config(cfg.QUANT)
    if not fits_after_training(cfg):
        return place_quantizers(graph, settings)
    placed = place_quantizers(graph, replace(settings, weight_quantizer="abs_max"))
    return with_weight_bits(placed, UNFITTED_BITS)


def _pruned(whole: Graph, cfg: Config, data: TrainingData) -> Graph:
    images = list(data.calibration_images(_PRUNING_BATCHES, "Reading images to prune by"))
    with Progress("Pruning"):
        graph, size = prune_on_images(whole, cfg, images), cfg.EVAL_CROP_SIZE
    before, after = flops(whole, size), flops(graph, size)
    log.info(
        f"Pruned from {before / 1e9:.4g} to {after / 1e9:.4g} GFLOPs at {size[0]}x{size[1]}: "
        f"{1 - after / before:.1%} fewer."
    )
    if not any(map(follows_batches, graph.nodes)):
        return graph
    # The norms' statistics were of layers that have since lost inputs.
    session = Session(cfg.DEVICE)
    session.write(graph.weights)
    estimator = NormEstimator(graph, cfg, session)
    with closing(
        data.calibration_images(cfg.TRAIN.PRECISE_BN_BATCHES, "Measuring the norms' statistics")
    ) as batches:
        return replace(graph, weights=graph.weights | estimator.statistics_for(estimator.moments(batches)))


def _teacher(cfg: Config, own: Graph) -> Graph:
    """Frozen, so that its norms and dropout are gone and nothing in it can change."""
    task, graph = task_for(cfg), own
    if cfg.DISTILL.TEACHER:
        graph = dequantized(_network_at(cfg, "DISTILL.TEACHER").graph)
        check_fits(graph, cfg, cfg.DISTILL.TEACHER, None if cfg.TASK == "retrieval" else task.num_outputs)
    elif not cfg.TRAIN.PRETRAINED_MODEL_DIR:
        raise UserError(f"DISTILL.WEIGHT needs a trained teacher. Set DISTILL.TEACHER or {PRETRAINED}.")
    return freeze(without_final_softmax(graph))


def _with_peer(
    first: Checkpoint, source: Checkpoint | None, data: TrainingData, quantize: bool
) -> Checkpoint:
    cfg, mutual = first.cfg, first.cfg.MUTUAL
    own_cfg = with_overrides(cfg, {"SEED": cfg.SEED ^ 1})
    if source and PEER in members(source.graph):
        chosen: Checkpoint | None = student_of(source, 2)
    elif mutual.PEER:
        chosen = replace(_network_at(cfg, "MUTUAL.PEER"), own_graph=True)
        own_cfg = with_overrides(own_cfg, {PRETRAINED: mutual.PEER})
    else:
        chosen = source and student_of(source, 1)
        if cfg.TRAIN.PRETRAINED_MODEL_DIR:
            log.warning(
                "Both students start from the same weights, so they have little to teach each other. Set "
                "MUTUAL.PEER."
            )
    peer = _prepared(*_float_student(own_cfg, chosen), data, quantize)
    policies = {
        PEER + key: Policy(policy.rate_factor * mutual.LR_FACTOR, policy.decay, mutual.OPTIMIZER)
        for key, policy in peer.policies.items()
    }
    return replace(
        first, graph=joined(first.graph, peer.graph, PEER), policies={**first.policies, **policies}
    )
