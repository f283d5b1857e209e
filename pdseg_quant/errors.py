"""The errors that the commands print without a traceback."""


class UserError(Exception):
    """A mistake in the user's input. The message says what, where and how to fix it."""

    exit_code = 2


class RunError(Exception):
    """The input was fine but the work could not finish: a full disk, a dead worker, a failed check."""

    exit_code = 1
