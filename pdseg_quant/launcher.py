"""What a launcher tells each of its processes."""

import os

from pdseg_quant.errors import UserError


def own_rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID", "0"))


def rank_count() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))


def ranks_here() -> int:
    """On this machine."""
    return int(os.environ.get("PADDLE_LOCAL_SIZE", "1"))


def selection_variable(device: str) -> str:
    """The environment variable by which a launcher gives each rank its accelerator."""
    return f"FLAGS_selected_{device}s"


def selected_accelerators(device: str) -> list[int]:
    """Those that a launcher or the user has named, if any."""
    return _numbers_in(selection_variable(device), least=0)


def own_accelerator(device: str) -> int:
    return (selected_accelerators(device) or [0])[0]


def requested_threads() -> int | None:
    """OpenMP's variable has a number for each level of nesting, and our kernels use one level."""
    return next(iter(_numbers_in("OMP_NUM_THREADS", least=1)), None)


def _numbers_in(variable: str, least: int) -> list[int]:
    words = os.environ.get(variable, "").replace(",", " ").split()
    if not all(word.isdecimal() and int(word) >= least for word in words):
        raise UserError(
            f"{variable} is '{os.environ[variable]}'. Set it to whole numbers of at least {least}, with "
            "commas between them, or unset it."
        )
    return [int(word) for word in words]
