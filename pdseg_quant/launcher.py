"""What a launcher tells each of its processes."""

import os


def own_rank() -> int:
    return int(os.environ.get("PADDLE_TRAINER_ID", "0"))


def rank_count() -> int:
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))
