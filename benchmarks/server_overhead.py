"""Measures the server's CPU time for one /translate request, with a model that takes none. It needs Linux."""

import argparse
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

from server import run_server, send_queries

from taiyaku.server import serve
from taiyaku.text.languages import LanguagePair
from taiyaku.translation.results import TranslationResult
from taiyaku.utils.log_handler import install_log_handler


class NullModel:
    artifacts = SimpleNamespace(config=SimpleNamespace(search=SimpleNamespace(beam=5)))
    is_concurrent = True
    lock_backend = nullcontext
    directions = (LanguagePair("en", "de"),)

    def translations(self, lines: list[str], *languages: str, **options: object) -> list[TranslationResult]:
        return [TranslationResult(line, 0, []) for line in lines]


def get_cpu_seconds(process_id: int) -> float:
    """Return the user and system time of all of the process's threads."""
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        install_log_handler()
        serve(NullModel(), port=0)
        return
    queries = [{"q": "I have so many things to do today.", "source": "en", "target": "de"}] * arguments.requests
    with run_server([sys.executable, __file__, "--serve"]) as (process, port):
        send_queries(port, queries[:500], arguments.clients)
        start_seconds = get_cpu_seconds(process.pid)
        texts, _ = send_queries(port, queries, arguments.clients)
        cpu_seconds = get_cpu_seconds(process.pid) - start_seconds
    print(f"errors: {texts.count(None)} of {len(queries):,}")
    print(f"server CPU time: {1e6 * cpu_seconds / len(queries):.0f} µs per request")


if __name__ == "__main__":
    main()
