"""Compares search with transformers' `generate` and CTranslate2: same weights, precision and beam, best batch size.

MODEL is a Transformer that taiyaku trained from scratch. Every system is timed from text to text. "search only" has
the peers' text handling, which is the tokenizer alone. With `--device cpu`, all systems run in float32.
"""

import importlib.util
import statistics
from collections.abc import Callable
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from common import load_model_and_test_set, make_parser, time_call
from torch import nn
from transformers import GenerationConfig, M2M100Config, M2M100ForConditionalGeneration

import taiyaku
from taiyaku.data.batching import pad_sequences
from taiyaku.inference.constraints import get_offered_ids
from taiyaku.inference.requests import build_decoding_options, build_requests, get_max_output_length
from taiyaku.interop.huggingface.weights import convert_bart_stacks
from taiyaku.tokenizers.base import TokenIds

type Translate = Callable[..., list[str]]  # of the lines and `batch_size`
type Search = Callable[[TokenIds, int], TokenIds]

LATENCY_SAMPLE_COUNT = 20


def build_transformers_model(model: taiyaku.Model) -> M2M100ForConditionalGeneration:
    """M2M100 has the same layers. Its embeddings, position tables and output projection are replaced."""
    network = model.network
    artifacts = model.artifacts
    config = artifacts.config.model
    config = config.model_copy(update={"decoder_layers": config.decoder_layers or config.layers})
    source, target = artifacts.language_pair
    pad_id = artifacts.special_tokens.pad_id
    feed_forward_width = config.feed_forward_width or config.feed_forward * config.width
    peer = M2M100ForConditionalGeneration(
        M2M100Config(
            vocab_size=artifacts.vocab_sizes[target],
            d_model=config.width,
            encoder_layers=config.layers,
            decoder_layers=config.decoder_layers,
            encoder_attention_heads=config.heads,
            decoder_attention_heads=config.heads,
            encoder_ffn_dim=feed_forward_width,
            decoder_ffn_dim=feed_forward_width,
            activation_function=config.activation,
            pad_token_id=pad_id,
        )
    )
    stacks = {"encoder": network.get_encoder(source), "decoder": network.get_decoder(target)}
    weights = {
        f"{side}s.shared.{name}": tensor.cpu()
        for side, stack in stacks.items()
        for name, tensor in stack.state_dict().items()
    }
    # Importing the indices of the peer's elements tells where each of our elements belongs.
    peer_weights = peer.state_dict()
    sizes = [tensor.numel() for tensor in peer_weights.values()]
    index_chunks = zip(peer_weights.items(), torch.arange(sum(sizes)).split(sizes), strict=True)
    peer_indices = {name: indices.view_as(tensor) for (name, tensor), indices in index_chunks}
    elements = torch.zeros(sum(sizes))
    for name, indices in convert_bart_stacks(peer_indices, config).items():
        elements[indices] = weights[name]
    peer.load_state_dict({name: elements[indices] for name, indices in peer_indices.items()})

    for (side, stack), language in zip(stacks.items(), (source, target), strict=True):
        peer_stack = getattr(peer.model, side)
        embedding = network.get_embedding(language)
        peer_stack.embed_tokens = nn.Embedding.from_pretrained(embedding.weight.detach() * embedding.scale)
        peer_stack.embed_positions.weights = stack.positional_encoding.table.roll(pad_id + 1, dims=0)
    peer.lm_head.weight, peer.lm_head.bias = (
        nn.Parameter(tensor.detach().clone()) for tensor in network.get_output_projection(target)
    )
    return peer.to(network.device, model.backend.dtype).eval()


def load_transformers(model: taiyaku.Model, beam_size: int) -> Search:
    peer = build_transformers_model(model)
    special_tokens = model.artifacts.special_tokens
    offered_ids = get_offered_ids(model.artifacts, model.artifacts.language_pair)
    peer.generation_config = GenerationConfig(
        num_beams=beam_size,
        decoder_start_token_id=special_tokens.bos_id,
        eos_token_id=special_tokens.eos_id,
        pad_token_id=special_tokens.pad_id,
        suppress_tokens=sorted(set(special_tokens.reserved_ids) - set(offered_ids)),
        early_stopping=beam_size > 1,  # its fastest stopping rule
    )

    def search(sources: TokenIds, batch_size: int) -> TokenIds:
        targets = {}
        order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
        for indices in batched(order, batch_size):
            ids = pad_sequences([sources[index] for index in indices], special_tokens, peer.device)
            max_length = get_max_output_length(len(sources[indices[-1]]))
            outputs = peer.generate(ids, attention_mask=ids != special_tokens.pad_id, max_length=max_length + 2)
            for index, row in zip(indices, outputs[:, 1:].tolist(), strict=True):
                targets[index] = row[: [*row, special_tokens.eos_id].index(special_tokens.eos_id)]
        return [targets[index] for index in range(len(sources))]

    return search


def load_ctranslate2(model: taiyaku.Model, beam_size: int) -> Translate:
    import ctranslate2
    import sentencepiece

    from taiyaku.interop.ctranslate2 import export_model

    with TemporaryDirectory() as directory:
        export_model(model.artifacts, model.network, model.artifacts.language_pair, Path(directory))
        source_tokenizer = sentencepiece.SentencePieceProcessor(f"{directory}/source.model")
        target_tokenizer = sentencepiece.SentencePieceProcessor(f"{directory}/target.model")
        compute_type = str(model.backend.dtype).removeprefix("torch.")
        translator = ctranslate2.Translator(directory, model.network.device.type, compute_type=compute_type)

    def translate(lines: list[str], batch_size: int) -> list[str]:
        tokens = source_tokenizer.encode(lines, out_type=str)
        max_length = get_max_output_length(max(map(len, tokens)))
        results = translator.translate_batch(
            tokens, beam_size=beam_size, max_batch_size=batch_size, max_decoding_length=max_length
        )
        return [target_tokenizer.decode(result.hypotheses[0]).strip() for result in results]

    return translate


def search_with_backend(model: taiyaku.Model, beam_size: int, sources: TokenIds, batch_size: int) -> TokenIds:
    artifacts = model.artifacts
    requests = build_requests(artifacts, artifacts.language_pair, sources)
    options = build_decoding_options(
        artifacts, artifacts.language_pair, beam_size, penalize_repetition=False, batch_size=batch_size
    )
    return [hypotheses[0].ids for hypotheses in model.backend.generate(requests, options)]


def translate_with_search(model: taiyaku.Model, search: Search, lines: list[str], batch_size: int) -> list[str]:
    source_tokenizer, target_tokenizer = map(model.artifacts.tokenizers.get, model.artifacts.language_pair)
    return [target_tokenizer.decode(ids) for ids in search(source_tokenizer.encode(lines), batch_size)]


def print_profile(translate: Callable[[], object], device: torch.device) -> None:
    with torch.profiler.profile() as profile:
        translate()
    print(profile.key_averages().table(f"self_{device.type}_time_total", row_limit=25, max_name_column_width=70))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--beam", type=int, default=5)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[256, 1024, 4096])
    parser.add_argument("--passes", type=int, default=3, help="timed passes per batch size, after one to warm up")
    parser.add_argument("--lines", type=int, help="use only the first LINES lines")
    parser.add_argument("--profile", action="store_true", help="print torch.profiler's table of our search")
    arguments = parser.parse_args()
    model, sources, references = load_model_and_test_set(arguments)
    device = model.network.device
    if device.type == "cpu":
        model = taiyaku.load(arguments.model, "cpu", "float32")
    sources = sources[: arguments.lines]
    references = references[: arguments.lines]

    systems: dict[str, Translate] = {
        "taiyaku, search only": partial(
            translate_with_search, model, partial(search_with_backend, model, arguments.beam)
        ),
        "taiyaku, plain": partial(model.translate, beam=arguments.beam, plain=True),
        "taiyaku, default": partial(model.translate, beam=arguments.beam),
        "transformers": partial(translate_with_search, model, load_transformers(model, arguments.beam)),
    }
    if importlib.util.find_spec("ctranslate2"):
        systems["CTranslate2"] = load_ctranslate2(model, arguments.beam)
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{device_name}, {model.backend.dtype}, beam {arguments.beam}, {len(sources)} lines\n")
    print("| | sentences/s | best batch size | first pass at that size, s | one sentence, ms | BLEU |")
    print("|---|---|---|---|---|---|")
    for name, translate in systems.items():
        measurements = []
        for batch_size in arguments.batch_sizes:
            translations, first_seconds = time_call(translate, sources, batch_size=batch_size)
            seconds = min(time_call(translate, sources, batch_size=batch_size)[1] for _ in range(arguments.passes))
            measurements.append((seconds, batch_size, first_seconds, translations))
        seconds, batch_size, first_seconds, translations = min(measurements)
        latencies = [time_call(translate, [line], batch_size=1)[1] for line in sources[:LATENCY_SAMPLE_COUNT]]
        bleu = taiyaku.score(translations, references, model.artifacts.language_pair.target).bleu
        print(
            f"| {name} | {len(sources) / seconds:.0f} | {batch_size} | {first_seconds:.2f} "
            f"| {1000 * statistics.median(latencies):.1f} | {bleu:.2f} |",
            flush=True,
        )
    if arguments.profile:
        print_profile(partial(systems["taiyaku, search only"], sources, batch_size=arguments.batch_sizes[-1]), device)


if __name__ == "__main__":
    main()
