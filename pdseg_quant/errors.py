"""The errors that the commands print without a traceback."""


class UserError(Exception):
    """A mistake in the user's input. The message says what, where and how to fix it."""

    exit_code = 2
    on_all_ranks = False  # every rank raises it, so rank 0 alone need show it


class RunError(Exception):
    """The input was fine but the work could not finish: a full disk, a dead worker, a failed check."""

    exit_code = 1
    on_all_ranks = False


class Interrupted(RunError):
    """Training was asked to stop, and saved first."""

    on_all_ranks = True

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(
            f"Stopped by signal {signal_number} and saved at step {step}. "
            "To continue, run the same command with TRAIN.RESUME_MODEL_DIR auto."
        )
        self.exit_code = 128 + signal_number
