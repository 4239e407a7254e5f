import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metrics_support import ENGLISH, JAPANESE

from taiyaku.metrics.synthetic_errors import generate_synthetic_errors

TEXTS = st.lists(st.sampled_from([*"猫が寝た。、 　.,1-\nａ🍣a", "&amp;", "&quot;", "<skipped>", "で"])).map("".join)


@settings(max_examples=150)
@given(TEXTS, st.sampled_from(["ja", "en", "zh"]))
def test_error_never_equals_its_reference(text, language):
    assert [text] not in generate_synthetic_errors([text], language).values()


@pytest.mark.parametrize(("language", "references"), [("ja", JAPANESE), ("en", ENGLISH)])
def test_errors_are_seeded_and_match_their_kind(language, references):
    errors = generate_synthetic_errors(references, language, seed=1)
    assert errors == generate_synthetic_errors(references, language, seed=1)
    assert errors != generate_synthetic_errors(references, language, seed=2)
    for kind, texts in errors.items():
        pairs = [(text, reference) for text, reference in zip(texts, references, strict=True) if text]
        assert len(pairs) > len(references) / 2
        for text, reference in pairs:
            assert text[-1] == reference[-1]
            assert (len(text) > len(reference)) == (kind == "repeated")
        if kind == "dropped":
            assert 0.7 < np.mean([len(text) / len(reference) for text, reference in pairs]) < 0.8
