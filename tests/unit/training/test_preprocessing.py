import numpy as np
import pytest
from support import write_corpus

from taiyaku.config.schema import Config, DataConfig
from taiyaku.data.demo_corpus import generate_pairs
from taiyaku.formats.base import ReaderOptions
from taiyaku.training.options import DataSources
from taiyaku.training.preprocessing import encode_corpus, scan_corpus, train_tokenizers
from taiyaku.utils.errors import UserError


def make_data_sources(directory, pairs, dev_pairs=None):
    train = write_corpus(directory / "train", pairs, "en", "ja")
    dev = write_corpus(directory / "dev", dev_pairs, "en", "ja") if dev_pairs else None
    return DataSources([train], dev, {}, ReaderOptions("en", "ja"))


def preprocess(data_sources, **settings):
    """Return the decoded training sources and the corpus statistics."""
    config = DataConfig(tokenizer="words", **settings)
    corpus_stats = scan_corpus(data_sources, Config(data=config))
    tokenizers = train_tokenizers(data_sources, corpus_stats, config)
    corpus, _, _ = encode_corpus(data_sources, corpus_stats, tokenizers, config)
    sentences = np.split(corpus["en"].ids, corpus["en"].offsets[1:])
    return [tokenizers["en"].decode(ids.tolist()) for ids in sentences], corpus_stats


def test_dropped_pairs_and_dev_overlap_are_counted_by_reason(tmp_path, caplog):
    pairs = [
        ("Yes.", "はい。"),
        ("", "空"),
        ("Empty", " "),
        ("a b c d e f", "長い"),
        ("No.", "いいえ。"),
        ("Late.", "遅い。"),
    ]
    data_sources = make_data_sources(tmp_path, pairs, [pairs[0], ("New.", "新しい。")])
    sources, _ = preprocess(data_sources, max_length=5, max_pairs=2)
    assert sources == ["Yes.", "No."]
    assert "Read 6 pairs and kept 2" in caplog.text
    assert "2 with a blank side" in caplog.text
    assert "1 over 5 tokens" in caplog.text
    assert "1 past data.max_pairs" in caplog.text
    assert "1 of the 2 dev pairs" in caplog.text


def test_untranslated_pairs_are_dropped_from_training_and_holdout(tmp_path, caplog):
    pairs = generate_pairs(100, 0)
    copies = [(source, source) for source, _ in pairs[70:]]
    names = [("Helvetica", "Helvetica"), ("+", "+")]
    sources, corpus_stats = preprocess(make_data_sources(tmp_path, pairs[:70] + copies + names))
    assert set(sources) | {source for source, _ in corpus_stats.dev_pairs} == {
        source for source, _ in pairs[:70] + names
    }
    assert corpus_stats.usable_count == 72
    assert "Dropped 30 whose target is an untranslated copy" in caplog.text


def test_corpus_of_copies_is_rejected_unless_filter_is_disabled(tmp_path):
    data_sources = make_data_sources(tmp_path, [(source, source) for source, _ in generate_pairs(30, 0)])
    with pytest.raises(UserError, match="30 are untranslated copies"):
        scan_corpus(data_sources, Config())
    assert scan_corpus(data_sources, Config(data={"cleaning": "none"})).usable_count == 30
    assert scan_corpus(data_sources, Config(tasks={"translate": False, "autoencode": "target"})).usable_count == 30


def test_cleaning_precedes_holdout_and_autosize(tmp_path):
    pairs = generate_pairs(1200, 0)
    reversed_targets = [(source, target) for (source, _), (_, target) in zip(pairs[:300], pairs[299::-1], strict=True)]
    data_sources = make_data_sources(tmp_path, reversed_targets + pairs[300:] * 2)
    corpus_stats = scan_corpus(data_sources, Config(data={"cleaning": "full"}))
    assert set(corpus_stats.sample + corpus_stats.dev_pairs) == set(pairs[300:])
    assert corpus_stats.usable_count == 900


@pytest.mark.parametrize("repeat_count", [2, 3])
def test_dropping_most_pairs_warns(repeat_count, tmp_path, caplog):
    preprocess(make_data_sources(tmp_path, generate_pairs(20, 0) * repeat_count), cleaning="full")
    assert f"Dropped {20 * (repeat_count - 1)} duplicating" in caplog.text
    assert ("dropped most of the corpus" in caplog.text) == (repeat_count == 3)


def test_holdout_pairs_are_excluded_from_training(tmp_path):
    pairs = generate_pairs(100, 0)
    sources, corpus_stats = preprocess(make_data_sources(tmp_path, pairs * 5))
    assert len(corpus_stats.dev_pairs) == 5
    assert len(sources) == 475
    assert set(sources) == {source for source, _ in set(pairs) - set(corpus_stats.dev_pairs)}


def test_swapped_languages_are_rejected(tmp_path):
    with pytest.raises(UserError, match=r"swapped|wrong way round"):
        scan_corpus(
            make_data_sources(tmp_path, [(target, source) for source, target in generate_pairs(50, 0)]), Config()
        )
