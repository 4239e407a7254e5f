"""Tiny checkpoints with random weights and their own tokenizers, saved by transformers."""

import io
import json

import sentencepiece
import torch
import transformers
from transformers.tokenization_utils_base import generate_merges

import taiyaku
from taiyaku.data.batching import pad_sequences
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.inference.backend import DecodingOptions, GenerationRequest

PAIRS = generate_pairs(300, seed=3)
BART_SIZES = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "scale_embedding": True,
}


def train_sentencepiece(path, columns, **options):
    model = io.BytesIO()
    lines = [pair[column] for pair in PAIRS for column in columns]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=500,
        hard_vocab_limit=False,
        character_coverage=1,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return processor.id_to_piece(list(range(len(processor))))


def write_vocabulary(path, pieces):
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    path.write_text(json.dumps(vocabulary))
    return vocabulary


def save_checkpoint(directory, model, tokenizer):
    """Every parameter gets noise, so that a norm or a bias in the wrong position changes the logits."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "embed_positions" not in name:
                parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    (directory / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")


def create_marian(directory, target_tokens=(), has_separate_vocabularies=False):
    source_pieces = train_sentencepiece(directory / "source.spm", [0])[3:]
    target_pieces = train_sentencepiece(directory / "target.spm", [1])[3:]
    options = {"source_lang": "en", "target_lang": "mul" if target_tokens else "ja"}
    if has_separate_vocabularies:
        target_vocabulary = write_vocabulary(
            directory / "target_vocab.json", ["</s>", "<unk>", "<pad>", *target_pieces]
        )
        vocabulary = write_vocabulary(directory / "vocab.json", ["</s>", "<unk>", "<pad>", *source_pieces])
        options |= {"separate_vocabs": True, "target_vocab_file": str(directory / "target_vocab.json")}
    else:
        pieces = ["</s>", "<unk>", *target_tokens, *sorted(source_pieces + target_pieces), "<pad>"]
        vocabulary = target_vocabulary = write_vocabulary(directory / "vocab.json", pieces)
    paths = [str(directory / name) for name in ("source.spm", "target.spm", "vocab.json")]
    config = transformers.MarianConfig(
        **BART_SIZES,
        vocab_size=len(vocabulary),
        decoder_vocab_size=len(target_vocabulary),
        share_encoder_decoder_embeddings=not has_separate_vocabularies,
        activation_function="swish",
        pad_token_id=vocabulary["<pad>"],
        decoder_start_token_id=vocabulary["<pad>"],
        eos_token_id=0,
    )
    model = transformers.MarianMTModel(config)
    model.final_logits_bias.normal_()
    save_checkpoint(directory, model, transformers.MarianTokenizer(*paths, **options))


def create_m2m100(directory):
    pieces = train_sentencepiece(directory / "sentencepiece.bpe.model", [0, 1], model_type="bpe")[3:]
    vocabulary = write_vocabulary(directory / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces)])
    tokenizer = transformers.M2M100Tokenizer(str(directory / "vocab.json"), str(directory / "sentencepiece.bpe.model"))
    config = transformers.M2M100Config(**BART_SIZES, vocab_size=len(vocabulary) + 108)
    save_checkpoint(directory, transformers.M2M100ForConditionalGeneration(config), tokenizer)


def create_nllb(directory):
    pieces = train_sentencepiece(directory / "sentencepiece.bpe.model", [0, 1], model_type="bpe")[3:]
    vocabulary = {piece: index for index, piece in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces])}
    tokenizer = transformers.NllbTokenizer(vocab=vocabulary, merges=generate_merges(vocabulary))
    config = transformers.M2M100Config(**BART_SIZES, vocab_size=len(tokenizer) + 2)
    save_checkpoint(directory, transformers.M2M100ForConditionalGeneration(config), tokenizer)


def create_t5(directory, feed_forward_proj="relu", tie_word_embeddings=True):
    pieces = train_sentencepiece(directory / "spiece.model", [0, 1], pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(directory, extra_ids=0)
    config = transformers.T5Config(
        vocab_size=len(pieces) + 5,
        d_model=32,
        d_kv=8,
        num_heads=3,
        d_ff=40,
        num_layers=2,
        feed_forward_proj=feed_forward_proj,
        tie_word_embeddings=tie_word_embeddings,
        decoder_start_token_id=0,
        task_specific_params={"translation_en_to_ja": {"prefix": "we translate "}},
    )
    save_checkpoint(directory, transformers.T5ForConditionalGeneration(config), tokenizer)


def assert_matches_transformers(name, oracle_name, languages, pairs, prefix="", tokenizer_options=None):
    """Compare token ids, float32 logits and greedy output on each of `pairs`."""
    model = taiyaku.load(name, "cpu", "float32")
    language_pair = model.resolve_language_pair(*languages)
    special_tokens = model.artifacts.special_tokens
    prompt = model.artifacts.prompts[language_pair]
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(oracle_name).eval()
    oracle_tokenizer = transformers.AutoTokenizer.from_pretrained(oracle_name, **(tokenizer_options or {}))
    sources = model.artifacts.tokenizers[language_pair.source].encode([source for source, _ in pairs])
    targets = model.artifacts.tokenizers[language_pair.target].encode([target for _, target in pairs])
    requests = [GenerationRequest(source_ids, language_pair, max_length=24) for source_ids in sources]
    results = model.backend.generate(requests, DecodingOptions(beam_size=1))
    with torch.no_grad():
        source_ids_BS, target_ids_BT = (pad_sequences(ids, special_tokens, "cpu") for ids in (sources, targets))
        encoder_output = model.network.encode(language_pair, source_ids_BS)
        hidden_states = model.network.decode_teacher_forced(language_pair, encoder_output, target_ids_BT)[0]
        logits = torch.nn.functional.linear(hidden_states, *model.network.get_output_projection(language_pair.target))

    start_ids = [special_tokens.bos_id, *prompt.target_ids]
    for index, (source, target) in enumerate(pairs):
        inputs = oracle_tokenizer(prefix + source, text_target=target, return_tensors="pt")
        assert [*prompt.source_ids, *sources[index], special_tokens.eos_id] == inputs["input_ids"][0].tolist()
        assert [*prompt.target_ids, *targets[index], special_tokens.eos_id] == inputs.pop("labels")[0].tolist()
        with torch.no_grad():
            decoder_input_ids = torch.tensor([start_ids + targets[index]])
            expected_logits = oracle(**inputs, decoder_input_ids=decoder_input_ids).logits[0, len(prompt.target_ids) :]
        actual_logits = logits[index, : expected_logits.size(0), : expected_logits.size(1)]
        torch.testing.assert_close(actual_logits, expected_logits, rtol=0, atol=1e-3)
        generated_ids = oracle.generate(
            **inputs,
            decoder_input_ids=torch.tensor([start_ids]),
            num_beams=1,
            max_new_tokens=24,
            min_new_tokens=1,
            forced_eos_token_id=None,
            suppress_tokens=[special_tokens.pad_id],
        )[0, len(start_ids) :].tolist()
        assert results[index][0].ids == [token_id for token_id in generated_ids if token_id != special_tokens.eos_id]
