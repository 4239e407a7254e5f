"""A model with an encoder and a decoder per language. A language pair selects one of each."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from taiyaku.config.schema import Config, ModelConfig
from taiyaku.models.discriminators import DISCRIMINATOR_CLASSES, Discriminator
from taiyaku.models.interfaces import Decoder, DecoderOutput, DecoderState, EncoderCache, EncoderOutput
from taiyaku.models.layers import SHARED_KEY, Embedding, LanguageModuleDict, OutputProjection
from taiyaku.models.lexicon import Lexicon
from taiyaku.models.lstm import LstmDecoder, LstmEncoder, get_lstm_lr_multipliers
from taiyaku.models.transformer import TransformerDecoder, TransformerEncoder
from taiyaku.text.languages import LanguagePair, get_language_pairs
from taiyaku.tokenizers.base import Prompt, SpecialTokens

MIN_PARAMETER_SCALE = 0.01
ARCHITECTURES: dict[str, tuple[Callable[[ModelConfig], nn.Module], Callable[[ModelConfig], Decoder]]] = {
    "lstm": (LstmEncoder, LstmDecoder),
    "transformer": (TransformerEncoder, TransformerDecoder),
}


class Seq2SeqModel(nn.Module):
    """Its parameter names are the stored tensor names, so renaming a submodule needs a migration."""

    def __init__(
        self,
        config: Config,
        language_pair: LanguagePair,
        vocab_sizes: Mapping[str, int],
        special_tokens: SpecialTokens,
        lexicon: Lexicon | None,
        prompts: Mapping[LanguagePair, Prompt] | None = None,
    ) -> None:
        super().__init__()
        self.language_pairs = get_language_pairs(config.tasks, language_pair)
        self.special_tokens = special_tokens
        self.prompts = prompts or {}
        self._prefix_tensors: dict[tuple[tuple[int, ...], torch.device], Tensor] = {}
        source_languages = list(dict.fromkeys(pair.source for pair in self.language_pairs))
        target_languages = list(dict.fromkeys(pair.target for pair in self.language_pairs))
        width = config.model.width
        is_tied = config.model.tied_output
        is_scaled = config.model.scale_embedding and (is_tied or config.model.architecture == "transformer")

        # A language in both lists is initialized twice. The initial weights that a seed gives depend on that.
        languages = source_languages + target_languages
        output_keys = target_languages
        if config.model.shared_embeddings:
            languages = output_keys = [SHARED_KEY]
            vocab_sizes = {**vocab_sizes, SHARED_KEY: vocab_sizes[language_pair.target]}
        self.embeddings = LanguageModuleDict(
            {language: Embedding(vocab_sizes[language], width, is_scaled) for language in languages}
        )
        encoder_class, decoder_class = ARCHITECTURES[config.model.architecture]
        encoder_keys = [SHARED_KEY] if config.model.shared_layers else source_languages
        decoder_keys = [SHARED_KEY] if config.model.shared_layers else target_languages
        self.encoders = LanguageModuleDict({key: encoder_class(config.model) for key in encoder_keys})
        self.decoders = LanguageModuleDict({key: decoder_class(config.model) for key in decoder_keys})
        self.outputs = LanguageModuleDict(
            {language: OutputProjection(vocab_sizes[language], width, is_tied) for language in output_keys}
        )

        self.discriminator: Discriminator | None = None
        if config.adversarial.enabled:
            if lexicon is None:
                raise ValueError("adversarial.enabled needs a lexicon, but lexicon is None.")
            discriminator_class = DISCRIMINATOR_CLASSES[config.adversarial.discriminator]
            self.discriminator = discriminator_class(
                config.model, language_pair, vocab_sizes, special_tokens.pad_id, lexicon
            )

    @property
    def device(self) -> torch.device:
        return self.outputs[self.language_pairs[0].target].bias.device

    def get_embedding(self, language: str) -> Embedding:
        return self.embeddings[language]

    def get_encoder(self, language: str) -> nn.Module:
        return self.encoders[language]

    def get_decoder(self, language: str) -> Decoder:
        return self.decoders[language]

    def get_output_projection(self, language: str) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias."""
        projection = self.outputs[language]
        weight = self.embeddings[language].weight if projection.weight is None else projection.weight
        return weight, projection.bias

    def encode(self, language_pair: LanguagePair, ids_BS: Tensor) -> EncoderOutput:
        """The output starts with the positions of the pair's source prompt, if it has one."""
        ids_BS = self._prepend_ids(self._get_prompt(language_pair).source_ids, ids_BS)
        inputs_BSD = self.embeddings[language_pair.source](ids_BS)
        return self.encoders[language_pair.source](inputs_BSD, ids_BS != self.special_tokens.pad_id)

    def get_start_id(self, language_pair: LanguagePair) -> int:
        """Return the first input of a decoder in the state that `init_decoder_state` returns."""
        return self._get_start_ids(language_pair)[-1]

    def init_decoder_state(
        self, language_pair: LanguagePair, encoder_output: EncoderOutput
    ) -> tuple[EncoderCache, DecoderState]:
        """An autoencoder gets no attention, so it must reconstruct its input from the encoder's final state."""
        decoder = self.decoders[language_pair.target]
        encoder_cache, state = decoder.init_state(encoder_output, use_attention=language_pair.is_translation)
        for token_id in self._get_start_ids(language_pair)[:-1]:
            ids_B1 = torch.full((len(encoder_output.mask_BS), 1), token_id, device=self.device)
            state = decoder(self.embeddings[language_pair.target](ids_B1), encoder_cache, state).state
        return encoder_cache, state

    def decode_teacher_forced(
        self,
        language_pair: LanguagePair,
        encoder_output: EncoderOutput,
        targets_BT: Tensor,
        return_attention: bool = False,
    ) -> DecoderOutput:
        """Position j of the output predicts `targets_BT[:, j]`."""
        input_ids_BT = self._prepend_ids(self._get_start_ids(language_pair), targets_BT[:, :-1])
        inputs_BTD = self.embeddings[language_pair.target](input_ids_BT)
        decoder = self.decoders[language_pair.target]
        encoder_cache, state = decoder.init_state(encoder_output, use_attention=language_pair.is_translation)
        output = decoder(inputs_BTD, encoder_cache, state, return_attention)
        if language_pair not in self.prompts:
            return output
        source_offset, target_offset = map(len, self.prompts[language_pair])
        attention_NTS = output.attention_NTS[:, target_offset:, source_offset:] if return_attention else None
        return DecoderOutput(output.hidden_states_NTD[:, target_offset:], output.state, attention_NTS)

    def freeze_lowest_layers(self, layer_count: int) -> None:
        """Exclude the lowest `layer_count` encoder layers from training."""
        for encoder in self.encoders.children():
            assert isinstance(encoder, TransformerEncoder)
            for layer in list(encoder.layers)[:layer_count]:
                layer.requires_grad_(False)

    def get_vocabulary_parameter_names(self) -> list[str]:
        """Return the names of the generator's tensors that have one row per token."""
        return list(self._get_parameters(self.embeddings, self.outputs))

    def get_generator_parameters(self) -> dict[str, nn.Parameter]:
        return self._get_parameters(self.embeddings, self.encoders, self.decoders, self.outputs)

    def get_discriminator_parameters(self) -> dict[str, nn.Parameter]:
        return {} if self.discriminator is None else self._get_parameters(self.discriminator)

    def get_hidden_matrix_names(self) -> list[str]:
        """Return the names of the matrices between hidden layers, which Muon updates."""
        parameters = self._get_parameters(self.encoders, self.decoders)
        return [name for name, parameter in parameters.items() if parameter.dim() == 2]

    def get_lr_multipliers(self, config: Config) -> dict[str, float]:
        """Return multipliers of Adam's learning rate by parameter name. An absent name has the multiplier 1."""
        if config.optimizer.relative_lr:  # as in Adafactor (Shazeer and Stern 2018), but fixed at the initial weights
            return {
                name: max(MIN_PARAMETER_SCALE, float(parameter.detach().square().mean().sqrt()))
                for name, parameter in self.get_generator_parameters().items()
            }
        return get_lstm_lr_multipliers(self, config)

    def load_matching_weights(self, other: "Seq2SeqModel") -> None:
        """Copy the weights that both models have. A discriminator's are copied only for the same class and pair."""
        weights = other.get_generator_parameters()
        has_same_class = type(self.discriminator) is type(other.discriminator)
        if has_same_class and self.language_pairs[0] == other.language_pairs[0]:
            weights |= other.get_discriminator_parameters()
        self.load_state_dict(weights, strict=False)

    def _get_prompt(self, language_pair: LanguagePair) -> Prompt:
        return self.prompts.get(language_pair, Prompt())

    def _get_start_ids(self, language_pair: LanguagePair) -> tuple[int, ...]:
        return (self.special_tokens.bos_id, *self._get_prompt(language_pair).target_ids)

    def _prepend_ids(self, prefix: tuple[int, ...], ids_BL: Tensor) -> Tensor:
        if not prefix:
            return ids_BL
        # Cached, because a CUDA graph cannot capture a copy from the host.
        key = (prefix, ids_BL.device)
        if key not in self._prefix_tensors:
            with torch.inference_mode(False):
                self._prefix_tensors[key] = torch.tensor([prefix], device=ids_BL.device)
        return torch.cat([self._prefix_tensors[key].expand(len(ids_BL), -1), ids_BL], dim=1)

    def _get_parameters(self, *modules: nn.Module) -> dict[str, nn.Parameter]:
        """Return the parameters of these submodules by full name, in registration order."""
        selected = {parameter for module in modules for parameter in module.parameters()}
        return {name: parameter for name, parameter in self.named_parameters() if parameter in selected}
