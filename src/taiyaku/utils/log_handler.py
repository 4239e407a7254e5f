"""Logging setup for the processes that the package owns: the command line and its workers."""

import logging
import sys


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it while it is displayed."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def install_log_handler(level: int = logging.INFO) -> None:
    """Write the package's log messages to stderr as plain lines, so that stdout holds only results."""
    logger = logging.getLogger("taiyaku")
    logger.setLevel(level)
    logger.addHandler(_StderrHandler())
    logger.propagate = False
