"""The order of backend calls under concurrent requests. A test releases each call itself, so none depends on time."""

import asyncio
import json
import threading
from unittest import mock

import httpx
import pytest
from scripted_backend import build_scripted_pipeline
from server_support import send_request
from support import STORED_MODEL_DIRECTORY

import taiyaku
from taiyaku.artifacts.weights import ModelWeights
from taiyaku.server import batcher, connection, create_app, engine, jobs, slicing

LANGUAGES = {"source": "en", "target": "de"}
SENTENCES = [f"The {first}{second}s eat fish." for first in "abcdefghijkl" for second in "abcdefghijkl"]
LARGE_REQUESTS = {
    "line": {"json": {"q": " ".join(SENTENCES), **LANGUAGES}},
    "list": {"json": {"q": SENTENCES, **LANGUAGES}},
    "html": {"json": {"q": f"<p>{' '.join(SENTENCES)}</p>", "format": "html", **LANGUAGES}},
    "inspect": {"url": "/inspect", "json": {"q": " ".join(SENTENCES), **LANGUAGES}},
    "file": {"url": "/translate_file", "files": {"file": ("a.md", " ".join(SENTENCES))}, "data": LANGUAGES},
}


@pytest.fixture(autouse=True)
def _use_fixed_slices(monkeypatch):
    monkeypatch.setattr(slicing, "perf_counter", lambda: 0.0)  # slices then grow by the maximum factor
    monkeypatch.setattr(connection, "DISCONNECT_WATCH_DELAY_SECONDS", 0)


class BlockingModel(taiyaku.Model):
    """The real text pipeline over a scripted backend. Until `release_all`, each search waits for its own event."""

    def __init__(self, is_concurrent):
        pipeline = build_scripted_pipeline()
        pipeline.backend.is_thread_safe = is_concurrent
        weights = mock.Mock(ModelWeights, device="cpu", arrays=None, path=None)
        with mock.patch("taiyaku.api.model.select_backend", return_value=pipeline.backend):
            super().__init__(pipeline.analyzer.artifacts, weights)
        self.searches = []  # the sentences of each
        self.events = []
        self.is_blocking = True
        generate = self.backend.generate

        def block_and_generate(requests, options):
            event = threading.Event()
            self.events.append(event)
            self.searches.append([self.backend.tokenizer.decode(request.source_ids) for request in requests])
            if self.is_blocking:
                event.wait()
            return generate(requests, options)

        self.backend.generate = block_and_generate

    def release_all(self):
        self.is_blocking = False
        for event in self.events:
            event.set()


class Scenario:
    def __init__(self, is_concurrent):
        self.model = BlockingModel(is_concurrent)
        self.app = create_app(self.model)
        self.batcher = self.app.engine.batchers[self.model]

    def start_request(self, **arguments):
        """Return the task of the response's (status, body), and the event that disconnects the client."""
        request = httpx.Request("POST", "http://localhost" + arguments.pop("url", "/translate"), **arguments)
        messages = [{"type": "http.request", "body": request.read()}]
        disconnect = asyncio.Event()
        sent_messages = []

        async def receive_message():
            if messages:
                return messages.pop()
            await disconnect.wait()
            return {"type": "http.disconnect"}

        async def send_message(message):
            sent_messages.append(message)

        async def get_response():
            headers = [(name.lower(), value) for name, value in request.headers.raw]
            scope = {
                "type": "http",
                "method": "POST",
                "path": request.url.path,
                "query_string": b"",
                "headers": headers,
            }
            await self.app(scope, receive_message, send_message)
            return sent_messages[0]["status"], json.loads(sent_messages[1]["body"])

        return asyncio.create_task(get_response()), disconnect

    def start_small_request(self, text):
        return self.start_request(json={"q": text, **LANGUAGES})

    async def wait_for_searches(self, search_count):
        await wait_until(lambda: len(self.model.searches) >= search_count)

    def run(self, coroutine):
        async def run_and_release():
            try:
                await asyncio.wait_for(coroutine, 60)
            finally:
                self.model.release_all()

        asyncio.run(run_and_release())


async def wait_until(condition):
    while not condition():
        await asyncio.sleep(0.001)


@pytest.mark.parametrize("kind", LARGE_REQUESTS)
def test_small_request_runs_between_slices_of_serial_backend(kind):
    scenario = Scenario(is_concurrent=False)
    model = scenario.model

    async def send_requests():
        large_response, _ = scenario.start_request(**LARGE_REQUESTS[kind])
        await scenario.wait_for_searches(1)
        small_response, _ = scenario.start_small_request("red cats")
        await wait_until(lambda: scenario.batcher.calls)
        model.release_all()
        assert await small_response == (200, {"translatedText": "Katzen rote"})
        assert (await large_response)[0] == 200

    scenario.run(send_requests())
    assert model.searches.pop(1) == ["red cats"]
    assert list(map(len, model.searches)) == [1, 4, 16, 64, 59]


def test_small_request_overtakes_blocked_large_requests():
    scenario = Scenario(is_concurrent=True)

    async def send_requests():
        large_responses = [scenario.start_request(**LARGE_REQUESTS["list"])[0] for _ in range(10)]
        await scenario.wait_for_searches(1)
        scenario.model.is_blocking = False
        assert (await scenario.start_small_request("red cats")[0])[0] == 200
        assert len(scenario.model.searches) == 2
        scenario.model.release_all()
        assert [status for status, _ in await asyncio.gather(*large_responses)] == [200] * 10

    scenario.run(send_requests())


def test_slice_waits_only_for_calls_that_started_before_it():
    dynamic_batcher = batcher.DynamicBatcher(merges_calls=True)
    events = {"earlier": threading.Event(), "later": threading.Event()}
    finished = []

    def run_call(lines, name):
        events[name].wait(60)
        finished.append(name)
        return lines

    async def run_slice_between_calls():
        dynamic_batcher.submit_request(run_call, [], "earlier")
        await wait_until(lambda: dynamic_batcher.calls)
        [call] = dynamic_batcher.calls
        task = asyncio.create_task(asyncio.to_thread(dynamic_batcher.run_slice, lambda: finished.append("slice")))
        await wait_until(lambda: call._waiters or finished)
        later_result = dynamic_batcher.submit_request(run_call, [], "later")
        await wait_until(lambda: len(dynamic_batcher.calls) == 2)
        events["earlier"].set()
        await task
        events["later"].set()
        await later_result

    asyncio.run(run_slice_between_calls())
    assert finished == ["earlier", "slice", "later"]


def test_concurrent_backend_has_several_calls_in_flight_and_waiting_requests_are_merged():
    scenario = Scenario(is_concurrent=True)
    call_count = batcher.MAX_CONCURRENT_CALLS

    async def send_requests():
        responses = []
        for index in range(call_count + 3):
            responses.append(scenario.start_small_request(SENTENCES[index])[0])
            await wait_until(lambda: len(scenario.model.searches) + len(scenario.batcher.queue) == len(responses))
            await scenario.wait_for_searches(min(len(responses), call_count))
        scenario.model.release_all()
        assert [status for status, _ in await asyncio.gather(*responses)] == [200] * len(responses)

    scenario.run(send_requests())
    assert list(map(len, scenario.model.searches)) == [1] * call_count + [3]


@pytest.mark.parametrize("kind", LARGE_REQUESTS)
def test_large_request_stops_when_client_disconnects(kind):
    scenario = Scenario(is_concurrent=True)

    async def send_requests():
        response, disconnect = scenario.start_request(**LARGE_REQUESTS[kind])
        await scenario.wait_for_searches(1)
        disconnect.set()
        await response

    scenario.run(send_requests())
    scenario.app.engine.jobs.executor.shutdown()
    assert len(scenario.model.searches) == 1
    assert scenario.app.engine.jobs.job_count == 0


def test_waiting_small_request_is_dropped_when_client_disconnects():
    scenario = Scenario(is_concurrent=False)

    async def send_requests():
        scenario.start_small_request("cats")
        await scenario.wait_for_searches(1)
        dropped_response, disconnect = scenario.start_small_request("dogs")
        last_response, _ = scenario.start_small_request("fish")
        disconnect.set()
        await dropped_response
        scenario.model.release_all()
        assert await last_response == (200, {"translatedText": "Fisch"})

    scenario.run(send_requests())
    assert scenario.model.searches == [["cats"], ["fish"]]


def test_full_queue_of_large_requests_returns_429(monkeypatch):
    monkeypatch.setattr(batcher, "MAX_QUEUE_SIZE", 1)
    monkeypatch.setattr(jobs, "MAX_CONCURRENT_JOBS", 1)
    scenario = Scenario(is_concurrent=True)

    async def send_requests():
        responses = [scenario.start_request(**LARGE_REQUESTS["list"])[0] for _ in range(3)]
        await responses[-1]
        scenario.model.release_all()
        assert [status for status, _ in await asyncio.gather(*responses)] == [200, 200, 429]

    scenario.run(send_requests())


def test_slicing_changes_neither_translation_nor_verdict(monkeypatch):
    model = taiyaku.load(STORED_MODEL_DIRECTORY, "cpu", "float32")
    text = "We proposed a <b>simple</b> method for parsing %s. It works. We evaluated 2 models.\n  - It works."
    expected = send_request({"model": model}, url="/inspect", json={"q": text}).json()
    monkeypatch.setattr(engine, "MAX_SMALL_CHARACTERS", 0)
    monkeypatch.setattr(slicing, "MAX_GROWTH_FACTOR", 1)
    sliced = send_request({"model": model}, url="/inspect", json={"q": text}).json()
    assert (sliced["text"], sliced["warnings"]) == (expected["text"], expected["warnings"])
    assert sliced["verdict"] == expected["verdict"] | {"risk": pytest.approx(expected["verdict"]["risk"], abs=1e-4)}


def simulate_slices(get_seconds, sentence_count):
    """Return the sizes of the slices of sentences with 10 tokens, whose duration is `get_seconds(size)`."""
    sizer = slicing.SliceSizer()
    lengths = [10] * sentence_count
    sizes = []
    while (start := sum(sizes)) < sentence_count:
        sizes.append(sizer.find_slice_end(lengths, start) - start)
        sizer.record_slice(lengths[: sizes[-1]], get_seconds(sizes[-1]))
    return sizes


@pytest.mark.parametrize("seconds_per_sentence", [0.0006, 0.03])
def test_slices_converge_to_target_duration(seconds_per_sentence):
    sizes = simulate_slices(lambda size: size * seconds_per_sentence, 2000)
    assert max(sizes) == sizes[-2] == int(slicing.SLICE_SECONDS / seconds_per_sentence)


def test_slices_grow_although_one_sentence_exceeds_target_duration():
    sizes = simulate_slices(lambda size: 0.2 + size * 0.001, 5000)
    assert 190 <= sizes[-2] <= 202  # twice the duration of one sentence
