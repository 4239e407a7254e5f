"""The peers' settings for the `attention` recipe's network, and how a taiyaku model becomes one of peer_weights."""

import json
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAMES = {"onmt": "OpenNMT-py", "eole": "eole"}
PRECISIONS = {"onmt": ["float16", "float32"], "eole": ["float16", "bfloat16", "float32"]}
DTYPE_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
COMMANDS = {
    "onmt": {"train": ["onmt.bin.train"], "translate": ["onmt.bin.translate"]},
    "eole": {"train": ["eole.bin.main", "train"], "translate": ["eole.bin.main", "predict"]},
}
SPECIAL_TOKENS = ["<unk>", "<blank>", "<s>", "</s>"]  # taiyaku swaps the first two
PLACEHOLDER_COUNT = 16
WIDTH = 256
BATCH_SIZE = 128
BEAM_SIZE = 5
SEARCH_BATCH_SIZE = 64


def get_interpreter(peer: str) -> Path:
    return Path(os.environ.get(f"{peer.upper()}_PYTHON", ROOT / ".peers" / peer / "bin" / "python"))


def get_environment(peer: str) -> dict[str, str]:
    path = os.environ.get(f"{peer.upper()}_PYTHONPATH")
    # OpenNMT-py's checkpoints are pickles; the only ones loaded here were just written by this benchmark.
    return {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"} | ({"PYTHONPATH": path} if path else {})


def write_vocabularies(model: Path, directory: Path) -> None:
    """The peers take taiyaku's word lists, so that every table and output layer has the same size."""
    for language in ("en", "ja"):
        words = json.loads((model / f"tokenizer.{language}.json").read_text(encoding="utf-8"))
        words[: len(SPECIAL_TOKENS) + PLACEHOLDER_COUNT] = [
            *SPECIAL_TOKENS,
            *(f"<reserved{i}>" for i in range(PLACEHOLDER_COUNT)),
        ]
        (directory / f"vocab.{language}").write_text("".join(f"{word}\n" for word in words), encoding="utf-8")


def build_training_config(
    peer: str, data: Path, directory: Path, steps: int, pairs: int, precision: str, gpu: bool
) -> dict:
    corpus = {
        "data": {"corpus_1": {"path_src": f"{data}.en", "path_tgt": f"{data}.ja"}},
        "src_vocab": str(directory / "vocab.en"),
        "tgt_vocab": str(directory / "vocab.ja"),
        "seed": 1,
        "report_every": steps + 1,
    }
    network = {"rnn_type": "LSTM", "layers": 1, "hidden_size": WIDTH, "input_feed": 1}
    training = {
        "dropout": [0.2],
        "batch_type": "sents",
        "batch_size": BATCH_SIZE,
        "optim": "adam",
        "learning_rate": 0.001,
        "max_grad_norm": 1.0,
        "train_steps": steps,
        "save_checkpoint_steps": steps,
        "bucket_size": pairs,  # the default would read a small corpus many times before the first step
        "num_workers": 0,
    } | ({"world_size": 1, "gpu_ranks": [0]} if gpu else {})
    if peer == "onmt":
        network |= {"encoder_type": "rnn", "decoder_type": "rnn", "word_vec_size": WIDTH, "global_attention": "dot"}
        return (
            corpus
            | network
            | training
            | {"save_model": str(directory / "model"), "model_dtype": DTYPE_NAMES[precision]}
        )
    embeddings = {"word_vec_size": WIDTH, "position_encoding_type": None}
    network |= {"architecture": "rnn", "embeddings": embeddings, "decoder": {"global_attention": "dot"}}
    training |= {"model_path": str(directory / "model"), "compute_dtype": DTYPE_NAMES[precision]}
    training["use_amp"] = precision != "bfloat16"  # eole's mixed precision is float16 whatever the setting
    return corpus | {"model": network, "training": training}


def get_checkpoint_path(peer: str, directory: Path) -> Path:
    """Return the path of the checkpoint after one training step."""
    return directory / ("model_step_1.pt" if peer == "onmt" else "model")


def build_search_config(peer: str, model: Path, source: Path, output: Path, precision: str, gpu: bool) -> dict:
    search = {
        "src": str(source),
        "output": str(output),
        "beam_size": BEAM_SIZE,
        "batch_size": SEARCH_BATCH_SIZE,
        "batch_type": "sents",
        "max_length_ratio": 2,  # OpenNMT-py's default of 1.25 cuts Japanese short
    }
    if peer == "onmt":
        return search | {"model": str(model), "precision": DTYPE_NAMES[precision], "gpu": 0 if gpu else -1}
    return search | {"model_path": str(model), "compute_dtype": DTYPE_NAMES[precision], "gpu_ranks": [0] if gpu else []}


def copy_weights(peer: str, model: Path, target: Path) -> None:
    """Overwrite the weights in a peer's checkpoint with those of a taiyaku model. Runs in the peer's interpreter."""
    import torch
    from safetensors.torch import load_file, save_file

    taiyaku_weights = {name: tensor.float() for name, tensor in load_file(model / "model.safetensors").items()}

    def reorder_vocabulary(name: str, fill_value: float = 0) -> torch.Tensor:
        rows = taiyaku_weights[name][[1, 0, *range(2, len(taiyaku_weights[name]))]]
        # The peers round a vocabulary up to a multiple of 8.
        return torch.cat([rows, rows.new_full((-len(rows) % 8, *rows.shape[1:]), fill_value)])

    encoder = "encoders.en.layers.0.0"
    decoder = "decoders.ja.layers.0"
    hidden_weight, input_feed_weight = taiyaku_weights[f"{decoder}.weight_hh"].chunk(2, dim=1)
    embedding_names = ["src_emb.embeddings.weight", "tgt_emb.embeddings.weight"]
    if peer == "onmt":
        embedding_names = [f"{side}.embeddings.make_embedding.emb_luts.0.weight" for side in ("encoder", "decoder")]
    weights = {
        embedding_names[0]: reorder_vocabulary("embeddings.en.weight"),
        embedding_names[1]: reorder_vocabulary("embeddings.ja.weight"),
        "encoder.rnn.weight_ih_l0": taiyaku_weights[f"{encoder}.input_proj.weight"],
        "encoder.rnn.weight_hh_l0": taiyaku_weights[f"{encoder}.weight_hh"],
        "encoder.rnn.bias_ih_l0": taiyaku_weights[f"{encoder}.input_proj.bias"],
        "encoder.rnn.bias_hh_l0": torch.zeros(4 * WIDTH),
        "decoder.rnn.layers.0.weight_ih": torch.cat(
            [taiyaku_weights[f"{decoder}.input_proj.weight"], input_feed_weight], dim=1
        ),
        "decoder.rnn.layers.0.weight_hh": hidden_weight.contiguous(),
        "decoder.rnn.layers.0.bias_ih": taiyaku_weights[f"{decoder}.input_proj.bias"],
        "decoder.rnn.layers.0.bias_hh": torch.zeros(4 * WIDTH),
        "decoder.attn.linear_out.weight": taiyaku_weights["decoders.ja.attention_output_proj.weight"],
    }
    output = {
        "weight": reorder_vocabulary("outputs.ja.weight"),
        "bias": reorder_vocabulary("outputs.ja.bias", fill_value=-1e4),
    }

    def check_shapes(peer_weights: dict, new: dict) -> dict:
        shapes = [{name: tensor.shape for name, tensor in side.items()} for side in (peer_weights, new)]
        if shapes[0] != shapes[1]:
            raise ValueError(f"The networks differ: {shapes}")
        return new

    if peer == "onmt":
        saved = torch.load(target)
        saved |= {"model": check_shapes(saved["model"], weights), "generator": check_shapes(saved["generator"], output)}
        torch.save(saved | {"optim": None}, target)
    else:
        file = (target / "model.00.safetensors").resolve()
        save_file(check_shapes(load_file(file), weights | {f"generator.{name}": t for name, t in output.items()}), file)
