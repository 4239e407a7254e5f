"""Sets up the process, runs the command, and converts errors and signals to an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
from types import FrameType

from taiyaku.cli.app import build_app
from taiyaku.cli.output import STDOUT_NAME
from taiyaku.utils.errors import UserError
from taiyaku.utils.log_handler import install_log_handler

TERMINATION_SIGNALS = [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]


class TerminationRequest(SystemExit):
    """Unwinds the stack on a termination signal, so that temporary files are deleted."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)
        self.signal_number = signal_number


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    install_log_handler()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # finding them reads every package's metadata
    atexit.register(gc.freeze)  # the interpreter's last collections would traverse every imported module
    for signal_number in TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # nohup's SIG_IGN must stay
            signal.signal(signal_number, _raise_termination_request)
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="taiyaku")
    except TerminationRequest as request:
        # Ending by the signal tells a supervisor such as torchrun or systemd that this was not a failure.
        signal.signal(request.signal_number, signal.SIG_DFL)
        signal.raise_signal(request.signal_number)
        raise
    except UserError as error:
        sys.exit(f"taiyaku: {error}")
    except OSError as error:
        if error.filename == STDOUT_NAME:  # discard the buffer, or the flush at exit would fail again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(f"taiyaku: {error.filename or 'I/O error'}: {error.strerror or error}.")


def _raise_termination_request(signal_number: int, frame: FrameType | None) -> None:
    raise TerminationRequest(signal_number)
