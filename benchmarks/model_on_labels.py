"""Measures `check MODEL` on the segments that people found faultless, which are outside most models' domain."""

import argparse
from pathlib import Path

from labels import read_labelled_segments

import taiyaku


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="a file that labels.py describes")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    segments = [s for s in read_labelled_segments(arguments.labels) if s.is_faultless and s.is_held_out]
    sources, translations = zip(*(segment.pair for segment in segments), strict=True)
    for name in arguments.models:
        model = taiyaku.load(name, arguments.device)
        verdicts = taiyaku.check(sources, translations, *segments[0].language_pair, model=model)
        flagged_share = sum(verdict.flagged for verdict in verdicts) / len(verdicts)
        unjudged_share = sum(not verdict.judged for verdict in verdicts) / len(verdicts)
        print(f"{name}: of {len(verdicts)} segments, {flagged_share:.1%} flagged, {unjudged_share:.1%} not judged")


if __name__ == "__main__":
    main()
