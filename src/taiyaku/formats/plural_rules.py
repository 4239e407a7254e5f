"""The Plural-Forms rule of a gettext catalog: which msgstr is shown for which number."""

import gettext
import re
from collections import Counter
from functools import lru_cache

from babel import localedata
from babel.messages.plurals import get_plural

from taiyaku.text.language_tags import parse_language_tag

MAX_FORM_COUNT = 100  # msgfmt's own limit

_DEFAULT_RULE = "nplurals=2; plural=(n != 1);"  # what gettext applies to a catalog without a rule
_FORM_COUNT = re.compile(r"nplurals\s*=\s*([0-9]{1,9})")
_EXPRESSION = re.compile(r"\bplural\s*=([^;]+)")
_SAMPLE_NUMBERS = range(1001)  # as in msgfmt's checks


class PluralRule:
    """Raises ValueError, ArithmeticError or SyntaxError if `text` is not a valid value of Plural-Forms."""

    def __init__(self, text: str) -> None:
        form_count, expression = _FORM_COUNT.search(text), _EXPRESSION.search(text)
        if not form_count or not expression:
            raise ValueError(f"Plural-Forms {text!r} lacks nplurals or plural")
        self.text = text
        self.form_count = int(form_count[1])
        forms = list(map(gettext.c2py(expression[1]), _SAMPLE_NUMBERS))
        if min(forms) < 0 or not max(forms) < self.form_count <= MAX_FORM_COUNT:
            raise ValueError(f"Plural-Forms {text!r} selects a form that nplurals excludes")
        self.singular_form = forms[1]
        self.is_singular_form_shared = forms.count(self.singular_form) > 1  # Russian shows it for 21, French for 0
        [(self.plural_form, _)] = Counter(forms).most_common(1)


@lru_cache(maxsize=64)
def parse_plural_rule(text: str) -> PluralRule | None:
    """Return None for an invalid rule, such as a template's `nplurals=INTEGER; plural=EXPRESSION;`."""
    try:
        return PluralRule(text)
    except (ValueError, ArithmeticError, SyntaxError):
        return None


def infer_plural_rule(language: str, form_counts: set[int]) -> PluralRule:
    """Return CLDR's rule for `language`, unless the `form_counts` of translated entries contradict it."""
    code = parse_language_tag(language).language
    rule = parse_plural_rule(get_plural(code).plural_forms) if code.isalpha() and localedata.exists(code) else None
    return rule if rule and form_counts <= {rule.form_count} else PluralRule(_DEFAULT_RULE)
