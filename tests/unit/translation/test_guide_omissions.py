from types import SimpleNamespace

import numpy as np

from taiyaku.inference.backend import Guide, Hypothesis
from taiyaku.text.languages import LanguagePair
from taiyaku.tokenizers.base import DEFAULT_SPECIAL_TOKENS
from taiyaku.translation.guides import GuideBuilder

EOS_ID = DEFAULT_SPECIAL_TOKENS.eos_id
DELETE, ROWS, COLUMNS, NOT, OTHER = range(30, 35)


def test_a_hypothesis_that_skips_an_unchanged_token_of_the_best_match_is_ranked_down():
    artifacts = SimpleNamespace(special_tokens=DEFAULT_SPECIAL_TOKENS, tokenizers={"en": None, "de": None})
    builder = GuideBuilder(artifacts, None, LanguagePair("en", "de"))
    ids = [DELETE, ROWS, NOT, EOS_ID, OTHER, EOS_ID]  # two matches, and the source of ROWS has changed
    guide = Guide(ids, np.float32([6, 0, 6, 6, 6, 6])[:, None].repeat(4, axis=1), is_close=True)
    skipping = Hypothesis([DELETE, COLUMNS], -1, -1)
    complete = Hypothesis([DELETE, COLUMNS, NOT], -4, -4)
    assert builder.penalize_omissions([skipping, complete], guide)[0] == complete
    assert builder.penalize_omissions([skipping, complete], guide._replace(is_close=False)) == [skipping, complete]
