"""Applies the rules that concern one pair."""

from taiyaku.quality.results import Verdict
from taiyaku.quality.rules.copies import find_doubled_text, find_untranslated_text
from taiyaku.quality.rules.numbers import check_numbers
from taiyaku.quality.rules.prose import extract_prose
from taiyaku.quality.rules.syntax import check_syntax
from taiyaku.text.icu import is_icu_message
from taiyaku.text.languages import LanguagePair, TextPair
from taiyaku.text.placeholder_syntax import PlaceholderSyntax


def apply_pair_rules(
    verdict: Verdict, pair: TextPair, language_pair: LanguagePair, syntax: PlaceholderSyntax
) -> Verdict:
    source, translation = pair
    if not (source.strip() and translation.strip()):
        return verdict
    proses = (extract_prose(source, syntax), extract_prose(translation, syntax))
    verdict = verdict.add_issues(*find_untranslated_text(translation, proses, language_pair))
    verdict = verdict.add_issues(check_syntax(source, translation, language_pair, syntax))
    if is_icu_message(source):  # its branches repeat each other, and their number differs between languages
        return verdict
    if not any(issue.kind == "repeated" for issue in verdict.issues):
        verdict = verdict.add_issues(find_doubled_text(translation, proses))
    return verdict.add_issues(check_numbers(pair, proses, language_pair))
