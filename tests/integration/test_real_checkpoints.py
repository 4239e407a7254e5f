"""Published checkpoints against transformers, which is the oracle."""

import pytest
from checkpoint_support import assert_matches_transformers

pytestmark = pytest.mark.download

PAIRS = [
    ("Save", "Speichern"),
    ("The train leaves at 7:45 and costs $1,299.50.", "Der Zug fährt um 7:45 Uhr ab und kostet 1.299,50 $."),
    ('"Why didn\'t you call?" she asked.', "„Warum hast du nicht angerufen?“, fragte sie."),
    ("Send report_v2.pdf to anna@example.org (by Friday).", "Sende report_v2.pdf an anna@example.org (bis Freitag)."),
    ("José’s café — open 24/7…", "Josés Café – rund um die Uhr geöffnet …"),
    # NFKC normalization, a no-break space, and repeated and surrounding spaces.
    ("  The ﬁle is  10\u00a0MB in size. ", "Die Datei ist 10\u00a0MB groß."),
    # Characters that are not in the vocabulary.
    ("She moved to 東京 and wrote {name} 🙂.", "Sie zog nach 東京 und schrieb {name} 🙂."),
    # Longer than the 128 tokens that the relative position buckets distinguish.
    (
        " ".join(f"On day {day}, the committee reviewed the budget again." for day in range(1, 14)),
        "Am ersten Tag prüfte der Ausschuss den Haushalt erneut, ohne eine Entscheidung zu treffen.",
    ),
]


@pytest.mark.parametrize("repository", ["google-t5/t5-small", "google/flan-t5-small"])
def test_tokens_logits_and_greedy_output_match_transformers(repository):
    assert_matches_transformers(f"hf:{repository}", repository, ("en", "de"), PAIRS, "translate English to German: ")
