"""Times `taiyaku serve` on loopback: throughput against a file's, and a short request's latency beside a large one."""

import argparse
import html
import itertools
import json
import re
import selectors
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

TIMEOUT_SECONDS = 300
LARGE_BODY_BYTES = 1 << 20
MAX_ITEM_COUNT = 10_000
PARAGRAPH_COUNT = 16  # a line over 100,000 characters is refused
PROBE_INTERVAL_SECONDS = 0.05
_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)")


def encode_body(query: dict) -> bytes:
    return json.dumps(query, ensure_ascii=False).encode()


def encode_request(query: dict) -> bytes:
    body = encode_body(query)
    headers = b"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: %d" % len(body)
    return b"POST /translate HTTP/1.1\r\n%s\r\n\r\n%s" % (headers, body)


def open_connection(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)


def read_response_body(connection: socket.socket) -> bytes:
    response = b""
    while chunk := connection.recv(1 << 16):
        response += chunk
        headers, separator, body = response.partition(b"\r\n\r\n")
        if separator and len(body) == int(_CONTENT_LENGTH.search(headers)[1]):
            return body
    raise ConnectionError("The server closed the connection.")


def send_queries(port: int, queries: list[dict], client_count: int) -> tuple[list[str | None], float]:
    """Return each query's translation (None after an error) and the seconds taken, over keep-alive connections.

    Bare sockets, with all JSON handled outside the timed loop, leave the cores to the server.
    """
    remaining_requests = iter(list(enumerate(map(encode_request, queries))))
    bodies = [b""] * len(queries)
    current_indices = {}
    with ExitStack() as stack, selectors.DefaultSelector() as selector:

        def send_next_request(connection: socket.socket) -> None:
            for index, request in itertools.islice(remaining_requests, 1):
                current_indices[connection] = index
                connection.sendall(request)

        connections = [stack.enter_context(open_connection(port)) for _ in range(client_count)]
        start_time = time.perf_counter()
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ)
            send_next_request(connection)
        while current_indices:
            events = selector.select(TIMEOUT_SECONDS)
            if not events:
                raise TimeoutError(f"No response within {TIMEOUT_SECONDS} seconds.")
            for key, _ in events:
                if key.fileobj not in current_indices:  # the server closed an idle connection
                    selector.unregister(key.fileobj)
                    continue
                bodies[current_indices.pop(key.fileobj)] = read_response_body(key.fileobj)
                send_next_request(key.fileobj)
        seconds = time.perf_counter() - start_time
    return [json.loads(body).get("translatedText") for body in bodies], seconds


def join_groups(texts: list[str], group_size: int) -> list[str]:
    return [" ".join(group) for group in itertools.batched(texts, group_size)]


def make_large_queries(lines: list[str], languages: dict) -> dict[str, dict]:
    """Return queries of just under 1 MiB. A number makes each repeated line distinct, so that none is skipped."""
    sentences = []
    byte_count = 0
    for index, line in enumerate(itertools.cycle(lines)):
        sentence = f"{index // len(lines) + 1} {line}" if index >= len(lines) else line
        sentences.append(sentence)
        byte_count += len(sentence.encode())
        if byte_count >= LARGE_BODY_BYTES:
            break
    item_size = len(sentences) // MAX_ITEM_COUNT + 1
    paragraph_size = len(sentences) // PARAGRAPH_COUNT + 1
    builders = {
        "lines": lambda texts: {"q": "\n".join(texts)},
        "paragraphs": lambda texts: {"q": "\n".join(join_groups(texts, paragraph_size))},
        "list": lambda texts: {"q": join_groups(texts, item_size)},
        "HTML": lambda texts: {"q": "".join(f"<p>{html.escape(text)}</p>" for text in texts), "format": "html"},
    }
    queries = {}
    for name, build_query in builders.items():
        sentence_count = len(sentences)
        while len(encode_body(query := build_query(sentences[:sentence_count]) | languages)) > LARGE_BODY_BYTES:
            sentence_count -= sentence_count // 100 + 1
        queries[name] = query
    return queries


def probe_latencies(port: int, probes: list[dict], large_query: dict, seconds: float) -> list[float]:
    """Send `probes` one at a time until `large_query` is answered, or until its client disconnects after `seconds`."""
    latencies = []
    with open_connection(port) as connection, selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        connection.sendall(encode_request(large_query))
        deadline = time.perf_counter() + seconds
        for probe in itertools.cycle(probes):
            [text], latency = send_queries(port, [probe], 1)
            if text is None:
                sys.exit("A short request failed.")
            latencies.append(latency)
            if selector.select(PROBE_INTERVAL_SECONDS):
                if error := json.loads(read_response_body(connection)).get("error"):
                    sys.exit(f"The large request failed: {error}")
                break
            if time.perf_counter() > deadline:
                break
    return latencies


@contextmanager
def run_server(command: list[str]) -> Iterator[tuple[subprocess.Popen, int]]:
    """Yield the process and its port."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, wait_for_port(process)
        finally:
            process.terminate()
            print(process.stderr.read(), end="", file=sys.stderr)


def wait_for_port(process: subprocess.Popen) -> int:
    for line in process.stderr:
        if address := re.search(r"http://127.0.0.1:(\d+)", line):
            return int(address[1])
        print(line, end="", file=sys.stderr)
    sys.exit("The server did not start.")


def translate_file(model_name: str, lines: list[str], plain: bool) -> tuple[list[str], float, dict]:
    """Return the translations, the seconds that they take in a loaded model, and the languages."""
    from common import time_call

    import taiyaku
    from taiyaku.utils.malloc import configure_malloc

    configure_malloc()  # as the command line does
    model = taiyaku.load(model_name)
    model.translate(lines[:64], plain=plain)
    translations, seconds = time_call(model.translate, lines, plain=plain)
    source, target = model.directions[0]
    return translations, seconds, {"source": source, "target": target}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("file", type=Path, help="source text, a sentence a line")
    parser.add_argument("--lines", type=int, default=5000, help="distinct lines to time, at most")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=20, help="how long to probe beside each large request")
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()

    # A file translates a repeated line once, which separate requests cannot.
    all_lines = list(dict.fromkeys(filter(str.strip, arguments.file.read_text(encoding="utf-8").splitlines())))
    lines = all_lines[: arguments.lines]
    expected, file_seconds, languages = translate_file(arguments.model, lines, arguments.plain)
    queries = [{"q": line} | languages for line in lines]
    print(f"file, in a loaded model: {len(lines) / file_seconds:,.0f} lines/s")

    command = [sys.executable, "-m", "taiyaku", "serve", arguments.model, "--port", "0"]
    if arguments.plain:
        command.append("--plain")
    with run_server(command) as (_, port):
        send_queries(port, queries[:64], arguments.clients)
        texts, seconds = send_queries(port, queries, arguments.clients)
        identical_count = sum(text == line for text, line in zip(texts, expected, strict=True))
        throughput = len(lines) / seconds
        print(f"server, {arguments.clients} clients: {throughput:,.0f} lines/s ({file_seconds / seconds:.0%})")
        print(f"errors: {texts.count(None)} of {len(lines):,}")
        print(f"identical lines: {identical_count / len(lines):.1%}")
        probes = queries[:50]
        print_latencies("alone", [send_queries(port, [probe], 1)[1] for probe in probes])
        if arguments.seconds:
            for name, query in make_large_queries(all_lines, languages).items():
                print_latencies(f"beside 1 MiB ({name})", probe_latencies(port, probes, query, arguments.seconds))


def print_latencies(condition: str, latencies: list[float]) -> None:
    median, maximum = 1000 * statistics.median(latencies), 1000 * max(latencies)
    print(f"one line {condition}: median {median:.1f} ms, maximum {maximum:.1f} ms of {len(latencies)}")


if __name__ == "__main__":
    main()
