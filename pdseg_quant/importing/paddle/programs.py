"""The ops of a Program as plain data, in one form for Paddle 3's IR and for the old one.

Paddle's own translation between the two needs every attribute spelt out, which older files do not do.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pdseg_quant.importing.model import Port
from pdseg_quant.paddle_api import Operation, Program, Value
from pdseg_quant.paddle_api.old_ir import program_schema as schema

_DTYPES = {"FP16": "float16", "FP32": "float32", "FP64": "float64"} | {
    name.upper(): name
    for name in ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
}
_ATTR_FIELDS = {schema.INT: "i", schema.LONG: "l", schema.FLOAT: "f", schema.FLOAT64: "float64"}
_ATTR_FIELDS |= {schema.STRING: "s", schema.BOOLEAN: "b"}
_LIST_FIELDS = {schema.INTS: "ints", schema.LONGS: "longs", schema.FLOATS: "floats"}
_LIST_FIELDS |= {schema.FLOAT64S: "float64s"}
# The old IR's ops that Paddle 3 has renamed, beyond dropping a version such as `_v2`.
_NEW_NAMES = {
    "elementwise_add": "add",
    "elementwise_sub": "subtract",
    "elementwise_mul": "multiply",
    "elementwise_div": "divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_floordiv": "floor_divide",
    "elementwise_mod": "remainder",
    "hard_swish": "hardswish",
    "hard_sigmoid": "hardsigmoid",
    "brelu": "hardtanh",
    "sum": "add_n",
    "reduce_mean": "mean",
    "reduce_sum": "sum",
    "reduce_max": "max",
    "reduce_min": "min",
    "mean": "mean_all",
    "arg_max": "argmax",
    "reshape2": "reshape",
    "transpose2": "transpose",
    "squeeze2": "squeeze",
    "unsqueeze2": "unsqueeze",
    "flatten": "flatten2",
    "flatten_contiguous_range": "flatten",
    "expand": "tile",
    "shuffle_channel": "channel_shuffle",
    "bilinear_interp": "legacy_bilinear_interp",
    "nearest_interp": "legacy_nearest_interp",
    "fill_constant": "full",
    "fill_constant_batch_size_like": "full_batch_size_like",
    "fill_any_like": "full_like",
    "range": "arange",
    "size": "numel",
}


@dataclass
class PaddleOp:
    """Inputs and attrs are named in lower case with no underscores, in which the two IRs mostly agree."""

    kind: str
    inputs: dict[str, list[str]]
    attrs: dict[str, Any]
    results: list[str]  # its first output alone, which may be several tensors
    dtype: np.dtype  # of those; object if NumPy has no such type
    scope: str = ""  # the path of the Layer that made it
    source: Operation = field(default=None, repr=False)

    @property
    def operands(self) -> list[str]:
        return [name for names in self.inputs.values() for name in names]


@dataclass
class Listing:
    ops: list[PaddleOp] = field(default_factory=list)
    fed: list[Port] = field(default_factory=list)
    stored: dict[str, Sequence[int]] = field(default_factory=dict)  # the shapes of the scope's variables
    fetched: list[tuple[str, Port]] = field(default_factory=list)  # each with the name of its value
    # What the Executor fetches for a value: a Value, or the name of a variable that nothing overwrites.
    handles: dict[str, Any] = field(default_factory=dict)
    _names: dict[int, list[str]] = field(default_factory=dict)

    def name_of(self, value: Value) -> str | None:
        return self._names.get(value.id, [None])[0]

    def maker_of(self, value: str) -> PaddleOp | None:
        """None for a variable."""
        position = value.removeprefix("%").partition(":")[0]
        return self.ops[int(position)] if value.startswith("%") and position.isdigit() else None

    def needed_for(self, values: Iterable[str]) -> list[PaddleOp]:
        needed, ops = set(values), []
        for op in reversed(self.ops):
            if needed.intersection(op.results):
                needed.update(op.operands)
                ops.append(op)
        return ops[::-1]


def plain_name(name: str) -> str:
    return name.lower().replace("_", "")


def list_program(program: Program) -> Listing:
    """Values are named by position, so two traces of the same code agree."""
    listing = Listing()
    names = listing._names
    for op in program.global_block().ops:
        kind, results = op.name().partition(".")[2], op.results()
        operands = [names[each.id] if each.initialized() else [] for each in op.operands_source()]
        if kind == "combine":
            names[results[0].id] = [name for each in operands for name in each]
        elif op.name() == "builtin.split":
            for result, name in zip(results, operands[0], strict=True):
                names[result.id], listing.handles[name] = [name], result
        elif kind == "fetch":
            listing.fetched.append(
                (operands[0][0], _port(op.attrs()["name"], results[0].shape, _dtype(results[0])))
            )
        elif kind in ("data", "parameter"):
            name = op.attrs()["name" if kind == "data" else "parameter_name"]
            if kind == "parameter" or results[0].persistable:
                listing.stored[name] = results[0].shape
            else:
                listing.fed.append(_port(name, results[0].shape, _dtype(results[0])))
            names[results[0].id], listing.handles[name] = [name], results[0]
        elif results:
            _list_op(listing, op, operands)
    return listing


def _list_op(listing: Listing, op: Operation, operands: Sequence[list[str]]) -> None:
    kind, first, stem = op.name().partition(".")[2], op.result(0), f"%{len(listing.ops)}"
    for index, result in enumerate(op.results()):
        is_list = result.initialized() and result.is_combine()
        count = len(result.type().as_vec_type().as_list()) if is_list else 1
        listing._names[result.id] = [f"{stem}:{index}.{member}" for member in range(count)]
        listing.handles |= {} if is_list else {listing._names[result.id][0]: result}
    made = listing._names[first.id]
    if kind.startswith("set_value") and kind.endswith("_"):  # x[...] = y, which later readers of x see
        listing._names[op.operand_source(0).id] = made
    is_paddles = op.name().startswith("pd_op.") and not op.num_regions()
    slots = op.get_input_names() if is_paddles else map(str, range(len(operands)))
    listing.ops.append(
        PaddleOp(
            kind.removesuffix("_") if is_paddles else op.name(),
            {plain_name(slot): names for slot, names in zip(slots, operands, strict=False) if names},
            {plain_name(name): value for name, value in op.attrs().items()},
            made,
            _dtype(first),
            source=op,
        )
    )
    if kind == "unpool":
        _with_its_pool(listing, listing.ops[-1])
    elif kind == "where":
        _without_broadcast(listing, listing.ops[-1])


def _with_its_pool(listing: Listing, unpool: PaddleOp) -> None:
    """In place of a max-pool's indices, the unpooling gets that pool's input and window."""
    pool = listing.maker_of(unpool.inputs["indices"][0])
    if pool and pool.kind == "max_pool2d_with_index":
        unpool.inputs["pooled"] = pool.inputs["x"]
        unpool.inputs["indices"] = pool.results  # so that the pool stays in the Program
        unpool.attrs |= {f"pool{name}": value for name, value in pool.attrs.items()}


def _without_broadcast(listing: Listing, where: PaddleOp) -> None:
    """`paddle.where` broadcasts by adding one tensor of zeros to all three, which hides a constant mask."""

    def before(op: PaddleOp | None, kind: str, slot: str = "x") -> PaddleOp | None:
        return listing.maker_of(op.inputs[slot][0]) if op and op.kind == kind else None

    x, y, condition = (before(where, "where", slot) for slot in ("x", "y", "condition"))
    mask = before(widened := before(condition, "cast"), "add")
    zeros = before(before(before(widened, "add", "y"), "add"), "add")
    if not (x and y and widened and mask and zeros):
        return
    kinds = x.kind, y.kind, mask.kind, zeros.kind
    if kinds == ("add", "add", "cast", "full_like") and x.inputs["y"] == y.inputs["y"] == widened.inputs["y"]:
        where.inputs = {"condition": mask.inputs["x"], "x": x.inputs["x"], "y": y.inputs["x"]}


def _dtype(value: Value) -> np.dtype:
    return np.dtype(
        _DTYPES.get(value.dtype.name, "O") if value.initialized() and value.is_dense_tensor_type() else "O"
    )


def _port(name: str, shape: Sequence[int], dtype: np.dtype) -> Port:
    return Port(name, dtype.name, tuple(side if side > 0 else "" for side in shape))


def list_old_block(block: Any) -> Listing:
    """From the protobuf message of a `.pdmodel` file."""
    listing, declared = Listing(), {each.name: each for each in block.vars}
    listing.stored = {
        name: each.type.dense_tensor.tensor.dims
        for name, each in declared.items()
        if each.persistable and each.type.type == schema.VarType.DENSE_TENSOR
    }
    writes = Counter(name for op in block.ops for slot in op.outputs for name in slot.arguments)
    latest: dict[str, str] = {}  # an op may overwrite a variable
    for op in block.ops:
        inputs = {
            plain_name(slot.parameter): [latest.get(name, name) for name in slot.arguments]
            for slot in op.inputs
            if slot.arguments
        }
        outputs = {slot.parameter: [*slot.arguments] for slot in op.outputs}
        written = next((outputs[slot] for slot in ("Out", "Y", "Output", *outputs) if outputs.get(slot)), [])
        if op.type == "feed":
            listing.fed.append(_old_port(declared[written[0]]))
        elif op.type == "fetch":
            listing.fetched.append((inputs["x"][0], _old_port(declared[op.inputs[0].arguments[0]])))
        elif written:
            made = [f"%{len(listing.ops)}:{index}" for index in range(len(written))]
            latest |= zip(written, made, strict=True)
            listing.handles |= {latest[name]: name for name in written if writes[name] == 1}
            kind = _NEW_NAMES.get(op.type) or op.type.removesuffix("_v2")
            dtype = _old_dtype(declared[written[0]])
            listing.ops.append(PaddleOp(kind, inputs, _old_attrs(op), made, dtype, source=op))
    listing.handles |= {value: port.name for value, port in listing.fetched}
    return listing


def _old_dtype(variable: Any) -> np.dtype:
    return np.dtype(_DTYPES.get(schema.VarType.Type.Name(variable.type.dense_tensor.tensor.data_type), "O"))


def _old_port(variable: Any) -> Port:
    return _port(variable.name, variable.type.dense_tensor.tensor.dims, _old_dtype(variable))


def _old_attrs(op: Any) -> dict[str, Any]:
    attrs = {}
    for attr in op.attrs:
        if attr.type in _ATTR_FIELDS:
            attrs[plain_name(attr.name)] = getattr(attr, _ATTR_FIELDS[attr.type])
        elif attr.type in _LIST_FIELDS:
            attrs[plain_name(attr.name)] = [*getattr(attr, _LIST_FIELDS[attr.type])]
        elif attr.type == schema.SCALARS:
            attrs[plain_name(attr.name)] = [each.r or each.i or each.b for each in attr.scalars]
    return attrs
