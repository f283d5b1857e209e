"""Log lines on the terminal: news on stdout as it is, warnings and errors on stderr."""

from __future__ import annotations

import errno
import logging
import os
import sys


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # it clears a progress bar first, and draws it again after

        if record.levelno < logging.WARNING:
            stream, prefix = sys.stdout, ""
        else:
            stream, prefix = sys.stderr, f"{record.levelname.lower()}: "
        try:
            tqdm.write(prefix + record.getMessage(), stream)
            stream.flush()
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            # The terminal or the pipe's reader is gone, and the work must still end in order.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def log_to_console(errors_only: bool = False, each_sample: bool = True) -> None:
    handler = _Console()
    handler.addFilter(lambda record: each_sample or not getattr(record, "each_sample", False))
    logger = logging.getLogger("pdseg_quant")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.ERROR if errors_only else logging.INFO)
