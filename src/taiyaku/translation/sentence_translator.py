"""Translates single sentences: chooses among the hypotheses, and constrains the search only where none passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from taiyaku.artifacts.model import ModelArtifacts
from taiyaku.inference.backend import Hypothesis, InferenceBackend
from taiyaku.inference.requests import build_decoding_options, build_requests
from taiyaku.text.languages import LanguagePair
from taiyaku.text.letter_case import LetterCase, restore_case
from taiyaku.translation.constraints import SentenceConstraints, Strategy, Violations
from taiyaku.translation.detokenizer import Detokenizer
from taiyaku.translation.mbr import rank_by_expected_chrf
from taiyaku.translation.options import TranslationOptions
from taiyaku.translation.reranking import NBestLists, rerank_hypotheses
from taiyaku.translation.results import ScoredText, TranslationResult, make_result
from taiyaku.translation.segment import Segment
from taiyaku.translation.source_analysis import SourceAnalyzer

if TYPE_CHECKING:
    from taiyaku.translation.guides import GuideBuilder


@dataclass
class _Attempt:
    """The best hypotheses so far for one sentence, and what the first of them violates."""

    segment: Segment
    hypotheses: list[Hypothesis]
    violations: Violations


class SentenceTranslator:
    def __init__(
        self,
        artifacts: ModelArtifacts,
        backend: InferenceBackend,
        language_pair: LanguagePair,
        options: TranslationOptions,
        analyzer: SourceAnalyzer,
    ) -> None:
        self.artifacts = artifacts
        self.backend = backend
        self.language_pair = language_pair
        self.options = options
        self.analyzer = analyzer
        self.detokenizer = Detokenizer(artifacts, backend, language_pair, options.return_attention)

    @cached_property
    def guide_builder(self) -> "GuideBuilder":
        from taiyaku.translation.guides import GuideBuilder

        return GuideBuilder(self.artifacts, self.backend, self.language_pair)

    def translate(self, segments: Sequence[Segment], letter_cases: Sequence[LetterCase]) -> list[TranslationResult]:
        """Each segment must have tokens. Its translation is put in the corresponding letter case."""
        constraints = [self._get_constraints(segment.sentence) for segment in segments]
        attempts = self._search_segments(segments, constraints)
        violating_indices = [index for index, attempt in enumerate(attempts) if attempt.violations.count]
        for index in violating_indices:
            free_translation = self.detokenizer.decode_text(segments[index], attempts[index].hypotheses[0].ids)
            constraints[index].set_min_length(free_translation)
        if violating_indices:
            for strategy in Strategy:
                self._retry_search(strategy, attempts, constraints)

        results = self.detokenizer.detokenize([a.segment for a in attempts], [a.hypotheses for a in attempts])
        for index, result in enumerate(results):
            sentence = segments[index].sentence
            if constraints[index].terms:
                missing_terms = constraints[index].find_violations(result.text).missing_terms
                result.missed_terms = [sentence[term.start : term.end] for term in missing_terms]
            if letter_cases[index] != "plain":
                results[index] = self._restore_case(result, attempts[index].segment, letter_cases[index])
            if segments[index].matches:
                results[index].match = segments[index].matches[0]
        if self.options.return_log_probability:
            for result, log_probability in zip(results, self._compute_log_probabilities(attempts), strict=True):
                result.log_probability = log_probability
        return results

    def _compute_log_probabilities(self, attempts: list[_Attempt]) -> list[float]:
        """Search's own log-probabilities include its penalties and biases, so the results are scored again."""
        searched_attempts = [attempt for attempt in attempts if attempt.segment.source_ids]
        sources = [attempt.segment.source_ids for attempt in searched_attempts]
        targets = [attempt.hypotheses[0].ids for attempt in searched_attempts]
        scores = iter(self.backend.score_tokens(sources, targets, self.language_pair))
        return [float(next(scores).log_probs.sum()) if attempt.segment.source_ids else 0.0 for attempt in attempts]

    def _get_constraints(self, sentence: str) -> SentenceConstraints:
        options = self.options
        terms = options.glossary.find_terms(sentence, options.syntax) if options.glossary else []
        return SentenceConstraints(sentence, terms, self.language_pair, options.syntax, options.plain)

    def _retry_search(
        self, strategy: Strategy, attempts: list[_Attempt], constraints: list[SentenceConstraints]
    ) -> None:
        """Search again for each sentence with violations, and replace its attempt if the new one has fewer."""
        bans_syntax = strategy == Strategy.MASK_ALL_AND_BAN_SYNTAX
        segments = {}
        for index, attempt in enumerate(attempts):
            violations = attempt.violations
            if not violations.count or (bans_syntax and not (violations.invented_count or violations.missing_numbers)):
                continue
            sentence = attempt.segment.sentence
            if strategy == Strategy.PROJECT_TAGS:
                if violations.has_invalid_tags:
                    segments[index] = Segment.from_text(sentence, self.analyzer, projects_tags=True)
                continue
            fixed_spans = constraints[index].get_fixed_spans(strategy, violations)
            if bans_syntax:
                fixed_spans += self.analyzer.find_syntax_spans(sentence)
            if not (fixed_spans or bans_syntax):
                continue
            masked_spans = [] if strategy == Strategy.BIAS_MISSING else fixed_spans
            segment = Segment.from_text(
                sentence, self.analyzer, masked_spans, bans_syntax or bool(attempt.segment.tag_pairs)
            )
            masked_texts = {span.text for span in masked_spans}
            phrases = [span.text for span in fixed_spans] + [term.translation for term in constraints[index].terms]
            segment.biased_phrases = [phrase for phrase in dict.fromkeys(phrases) if phrase not in masked_texts]
            segments[index] = segment
        if not bans_syntax:  # the last strategy has no guide, which may be the cause of the violation
            for index, segment in segments.items():
                segment.matches = attempts[index].segment.matches
                segment.guide_scale = attempts[index].segment.guide_scale
        banned_ids = self.analyzer.syntax_token_ids if bans_syntax and segments else ()
        retries = self._search_segments(
            list(segments.values()), [constraints[index] for index in segments], True, banned_ids
        )
        for index, retry in zip(segments, retries, strict=True):
            is_better = retry.violations.count < attempts[index].violations.count
            if strategy == Strategy.PROJECT_TAGS or (is_better and not retry.violations.has_invalid_tags):
                attempts[index] = retry

    def _search_segments(
        self,
        segments: Sequence[Segment],
        constraints: Sequence[SentenceConstraints],
        is_retry: bool = False,
        banned_ids: tuple[int, ...] = (),
    ) -> list[_Attempt]:
        translatable_segments = [segment for segment in segments if segment.source_ids]
        hypothesis_lists = iter(self._generate_hypotheses(translatable_segments, is_retry, banned_ids))
        attempts = [
            # Masks can cover a whole sentence, which leaves nothing to search for.
            self._select_hypotheses(
                segment, next(hypothesis_lists) if segment.source_ids else [Hypothesis([], 0, 0)], constraint
            )
            for segment, constraint in zip(segments, constraints, strict=True)
        ]
        # Where a guide has reproduced the translation of a different source, search again with a weaker one.
        indices = [index for index, segment in enumerate(segments) if segment.matches]
        if indices := [index for index in indices if self._is_unedited_match(attempts[index])]:
            retried_segments = [self.guide_builder.weaken_guide(segments[index]) for index in indices]
            retried_constraints = [constraints[index] for index in indices]
            retries = self._search_segments(retried_segments, retried_constraints, is_retry, banned_ids)
            for index, retry in zip(indices, retries, strict=True):
                attempts[index] = retry
        return attempts

    def _is_unedited_match(self, attempt: _Attempt) -> bool:
        translation = self.detokenizer.decode_text(attempt.segment, attempt.hypotheses[0].ids)
        return self.guide_builder.is_unedited_match(attempt.segment, translation)

    def _generate_hypotheses(self, segments: list[Segment], is_retry: bool, banned_ids: tuple[int, ...]) -> NBestLists:
        if not segments:
            return []
        options = self.options
        calibration = self.artifacts.get_calibration(self.language_pair)
        has_beam = options.beam_size > 1 and not options.sampling
        should_rerank = not options.plain and has_beam and bool(calibration.rerank_weights)
        if self.artifacts.origin and not options.plain:
            # Its UNK is a character such as T5's Ö, for which the attended source word is no substitute.
            banned_ids += (self.artifacts.special_tokens.unk_id,)
        sources = [segment.source_ids for segment in segments]
        phrases = None
        if any(segment.biased_phrases for segment in segments):
            target_tokenizer = self.artifacts.tokenizers[self.language_pair.target]
            phrases = [target_tokenizer.encode(segment.biased_phrases) for segment in segments]
        length_ratio = calibration.length_ratio if should_rerank else 0
        requests = build_requests(self.artifacts, self.language_pair, sources, length_ratio, phrases)
        guides = []
        if any(segment.matches for segment in segments):
            guides = self.guide_builder.build_guides(segments)
            requests = [replace(request, guide=guide) for request, guide in zip(requests, guides, strict=True)]
        decoding_options = build_decoding_options(
            self.artifacts,
            self.language_pair,
            options.beam_size,
            penalize_repetition=not options.plain,
            min_hypothesis_count=options.beam_size if should_rerank or is_retry else options.n_best,
            batch_size=options.batch_size,
            banned_ids=banned_ids,
            allow_pruning=options.n_best == 1 and not is_retry,
        )
        if options.sampling:
            decoding_options = replace(decoding_options, sampling=options.sampling)
        hypothesis_lists = self.backend.generate(requests, decoding_options)
        if options.use_mbr:
            return [
                rank_by_expected_chrf(samples, [self.detokenizer.decode_text(segment, ids) for ids, _, _ in samples])
                for segment, samples in zip(segments, hypothesis_lists, strict=True)
            ]
        if should_rerank:
            hypothesis_lists = rerank_hypotheses(
                self.artifacts, self.backend, self.language_pair, sources, hypothesis_lists
            )
            if guides:
                return list(map(self.guide_builder.penalize_omissions, hypothesis_lists, guides))
        return hypothesis_lists

    def _select_hypotheses(
        self, segment: Segment, hypotheses: list[Hypothesis], constraints: SentenceConstraints
    ) -> _Attempt:
        """Prefer the fewest violations, then the fewest placeholders left for attention to insert, then the score."""
        # An n-best list keeps the whole beam, because different ids can decode to the same text.
        kept_count = self.options.beam_size if self.options.n_best > 1 else 1
        ranked = []
        for rank, hypothesis in enumerate(hypotheses):
            violations = constraints.find_violations(self.detokenizer.decode_text(segment, hypothesis.ids))
            if not self.detokenizer.has_valid_tag_pairs(segment, hypothesis.ids):
                violations = replace(violations, has_invalid_tags=True)
            missing_count = len(segment.find_missing_placeholders(hypothesis.ids))
            if kept_count == 1 and not (violations.count or missing_count):
                return _Attempt(segment, [hypothesis], violations)
            ranked.append((violations.count, missing_count, rank, violations))
        ranked.sort(key=lambda entry: entry[:3])
        return _Attempt(segment, [hypotheses[rank] for _, _, rank, _ in ranked[:kept_count]], ranked[0][3])

    def _restore_case(self, result: TranslationResult, segment: Segment, letter_case: LetterCase) -> TranslationResult:
        fixed_texts = [placeholder.text for placeholder in segment.placeholders if not placeholder.is_term]
        cased_result = make_result(
            [
                ScoredText(restore_case(scored.text, letter_case, self.options.syntax, fixed_texts), scored.score)
                for scored in result.n_best
            ]
        )
        cased_result.missed_terms = result.missed_terms
        cased_result.attention = result.attention
        return cased_result
