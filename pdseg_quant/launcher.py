"""What a launcher tells each of its processes."""

import os


def own_rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID", "0"))


def rank_count() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))


def selection_variable(device: str) -> str:
    """The environment variable by which a launcher gives each rank its accelerator."""
    return f"FLAGS_selected_{device}s"


def own_accelerator(device: str) -> int:
    return int(os.environ.get(selection_variable(device), "0").split(",")[0])
