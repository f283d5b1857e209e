"""Networks from the `paddleseg` package, and the components that users register there."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import inspect
import io
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any
from unittest import mock

from pdseg_quant.config.components import Component, arguments_of
from pdseg_quant.errors import UserError
from pdseg_quant.paddle_api import paddle

_NEEDED = "PaddleSeg 2.x networks come from its package. Install pdseg-quant's `paddleseg` extra."
# Some of the package's networks pass an argument to eval(), so text may be no more than a name.
_NAME = re.compile(r"((paddle\.)?nn\.)?[\w-]*")
# In paddleseg 2.8.0 their `init_weight` only loads `pretrained`, and fails if there is none.
_MUST_LOAD = ("VisionTransformer", "CAE")


def is_installed() -> bool:
    return find_spec("paddleseg") is not None


@cache
def _package() -> Any:
    if not is_installed():
        raise UserError(_NEEDED)
    with contextlib.redirect_stdout(io.StringIO()):
        return importlib.import_module("paddleseg")


def registered(manager: str, name: str) -> Any:
    found = getattr(_package().cvlibs.manager, manager).components_dict.get(name)
    if found is None:
        raise UserError(f"{name} is not among PaddleSeg's {manager}. Run from the script that registers it.")
    return found


def model_types() -> list[str]:
    return sorted(_package().cvlibs.manager.MODELS.components_dict)


def _networks() -> dict[str, Any]:
    manager = _package().cvlibs.manager
    return {**manager.BACKBONES.components_dict, **manager.MODELS.components_dict}


def model_problems(spec: Component, to_train: bool = False, place: str = "model") -> Iterator[str]:
    """What can be told without building it."""
    if not is_installed():
        yield _NEEDED
        return
    kind = str(spec.get("type"))
    if (factory := _networks().get(kind)) is None:
        close = "".join(
            f" Did you mean {name}?" for name in difflib.get_close_matches(kind, _networks(), 1, 0.9)
        )
        yield f"{place} is {kind}, which paddleseg {_package().__version__} lacks.{close}"
    else:
        try:
            inspect.signature(factory).bind(**arguments_of(spec))
        except TypeError as error:
            yield f"{place} ({kind} of paddleseg {_package().__version__}): {error}."
        if to_train and hasattr(factory, "loss_computation"):
            yield f"{place} is {kind}, whose own `loss_computation` is not supported. --iters 0 needs none."
    for name, value in arguments_of(spec).items():
        yield from _argument_problems(value, f"{place}.{name}", factory)


def _argument_problems(value: Any, place: str, factory: Any) -> Iterator[str]:
    if _is_component(value):
        yield from model_problems(value, place=place)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _argument_problems(inner, place, factory)
    elif isinstance(value, str) and not _NAME.fullmatch(value) and _is_the_packages(factory):
        yield f"{place} is {value!r:.100}, which PaddleSeg might run as code. It must be a plain name."


def _is_the_packages(factory: Any) -> bool:
    return any(
        each.__module__.startswith("paddleseg.") for each in getattr(factory, "__mro__", [factory]) if each
    )


def _is_component(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value


def build_network(spec: Component) -> paddle.nn.Layer:
    """With fresh weights, as `spec` holds no `pretrained`."""
    if problems := list(model_problems(spec)):
        raise UserError("\n".join(problems))
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # it warns of each unloaded part
        for name in _MUST_LOAD:
            stack.enter_context(mock.patch.object(_networks()[name], "init_weight", lambda _: None))
        return _built(spec)


def _built(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_built, value)]
    if not _is_component(value):
        return dict(value) if isinstance(value, dict) else value
    arguments = {name: _built(each) for name, each in arguments_of(value).items()}
    try:
        return _networks()[value["type"]](**arguments)
    except Exception as error:  # the package's or the user's code, which may raise anything
        raise UserError(f"{value['type']} cannot be built with these arguments: {error!r:.500}") from error
