"""Counts the outputs that lose or alter a number, a placeholder or an accelerator, with and without a warning.

It reads the output of `taiyaku translate --json` and imports nothing from taiyaku, so that it cannot share a mistake
with the pipeline. Its rules are deliberately crude: read the lines that it prints.
"""

import argparse
import json
import re
import unicodedata
from collections import Counter
from pathlib import Path

TAG = re.compile(r"</?[a-z]+\d*/?>")
FIELD = re.compile(r"%[A-Z][A-Z_]+|%\d\$?[sd]?|%[sd]\b|\$\([A-Z]+\d*\)|\$[a-z]+\$|\{\w*\}")
ACCELERATOR = re.compile(r"[_~][^\W_]")
MAX_LABEL_WORDS = 12
MAX_SPELLED_NUMBER = 12  # a translation may write these as words


def find_digit_groups(text: str) -> set[str]:
    """Return each run of digits, and each number with its separators removed, without leading zeros."""
    text = unicodedata.normalize("NFKC", re.sub(r"&#?\w+;|\([_~]\w\)", " ", FIELD.sub(" ", text)))
    return {re.sub(r"\D", "", number).lstrip("0") for number in re.findall(r"\d+(?:[.,]\d+)*", text)}


def find_faults(source: str, translation: str) -> list[str]:
    faults = []
    if Counter(TAG.findall(source)) != Counter(TAG.findall(translation)):
        faults.append("tag")
    if Counter(FIELD.findall(source)) != Counter(FIELD.findall(translation)):
        faults.append("placeholder")
    source_marks = ACCELERATOR.findall(FIELD.sub("", source))
    if len(source_marks) == 1 and len(source.split()) <= MAX_LABEL_WORDS:
        marks = ACCELERATOR.findall(FIELD.sub("", translation))
        if [mark[0] for mark in marks] != [source_marks[0][0]]:
            faults.append("accelerator")
    digit_runs = {run.lstrip("0") for run in re.findall(r"\d+", unicodedata.normalize("NFKC", translation))}
    missing = find_digit_groups(source) - find_digit_groups(translation) - digit_runs
    if any(number and int(number) > MAX_SPELLED_NUMBER for number in missing):
        faults.append("number")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json_lines", type=Path)
    records = [json.loads(line) for line in parser.parse_args().json_lines.read_bytes().splitlines()]
    silent_count = 0
    for record in records:
        faults = find_faults(record["source"], record["text"])
        if faults and not record.get("warnings"):
            silent_count += 1
            print(f"{', '.join(faults)}:\n  {record['source']}\n  {record['text']}")
    warning_count = sum(bool(record.get("warnings")) for record in records)
    print(f"Of {len(records):,} segments, {warning_count} have a warning, and {silent_count} have a fault but none.")


if __name__ == "__main__":
    main()
