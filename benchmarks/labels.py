"""Reads translations whose errors people marked, for fitting and measuring `check`.

A file is named NAME.SOURCE-TARGET.jsonl.xz. A line has `source`, `text`, `document`, `errors` (their count), `omission`
(null, "minor" or "major") and, if they were marked, `spans`: the omitted source characters.
"""

import json
import lzma
import random
from dataclasses import dataclass
from pathlib import Path

from taiyaku.text.languages import LanguagePair, TextPair

MAX_NEGATIVE_COUNT = 1000  # per set, of the segments without an omission


@dataclass(frozen=True)
class LabelledSegment:
    """`weight` is the number of the set's segments that this one stands for."""

    set_name: str
    language_pair: LanguagePair
    document_index: int
    pair: TextPair
    has_omission: bool
    is_faultless: bool
    spans: list[list[int]] | None
    weight: float

    @property
    def is_held_out(self) -> bool:
        """Every second document had no part in choosing the features, the projection or the thresholds."""
        return self.document_index % 2 == 1


def read_labelled_segments(path: Path) -> list[LabelledSegment]:
    """Return every segment with an omission, and a seeded sample of the others."""
    set_name = path.name.removesuffix(".jsonl.xz")
    language_pair = LanguagePair(*set_name.rpartition(".")[2].split("-"))
    with lzma.open(path, "rt", encoding="utf-8") as file:
        records = list(map(json.loads, file))
    documents = sorted({record["document"] for record in records})
    positives = [record for record in records if record["omission"]]
    negatives = [record for record in records if not record["omission"]]
    sample = random.Random(0).sample(negatives, min(MAX_NEGATIVE_COUNT, len(negatives)))
    return [
        LabelledSegment(
            set_name=set_name,
            language_pair=language_pair,
            document_index=documents.index(record["document"]),
            pair=(record["source"], record["text"]),
            has_omission=bool(record["omission"]),
            is_faultless=record["errors"] == 0,
            spans=record.get("spans"),
            weight=1 if record["omission"] else len(negatives) / len(sample),
        )
        for record in sorted(positives + sample, key=lambda record: record["source"])
    ]
