"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_DATA_HELP = (
    "A prefix (data/train for data/train.en and data/train.ja), or a TSV, CSV, xlsx, TMX, XLIFF, PO or ASPEC file."
)

ModelDirectory = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A directory that `train` wrote, or a pretrained checkpoint: hf:OWNER/NAME or its directory.",
    ),
]
OutputDirectory = Annotated[Path, Option("--out", metavar="DIR", help="The output directory.")]
TrainData = Annotated[list[str], Option("--train", metavar="DATA", help=f"{_DATA_HELP} May be repeated.")]
Language = Annotated[str, Option(metavar="LANG", help="A language code, such as en or ja.")]
ModelLanguage = Annotated[str | None, Option(metavar="LANG", help="Default: the one that the model was trained for.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting. May be repeated.")
]
MaxSteps = Annotated[int | None, Option(min=1, help="Stop after this many updates.")]
Device = Annotated[str | None, Option(metavar="cpu|cuda", help="Default: CUDA if it is available.")]
Precision = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="int8 (default) or float32 on the CPU; float16, bfloat16 (default: one of the two) or float32 on a GPU.",
    ),
]
Encoding = Annotated[str, Option(help="The encoding of the input files, such as cp932 or utf-16.")]
Columns = Annotated[str | None, Option(metavar="SOURCE,TARGET", help="A table's two columns, by name or number.")]
BeamSize = Annotated[int | None, Option("--beam", help="The beam size. Default: the recipe's, usually 5.")]
Plain = Annotated[bool, Option("--plain", help="Beam search only, with no reranking or repetition penalty.")]
GlossaryPath = Annotated[
    Path | None, Option("--glossary", metavar="FILE", help="A table of source terms and their translations.")
]
GlossaryEncoding = Annotated[str | None, Option(help="The encoding of the glossary. Default: --encoding.")]
MemoryData = Annotated[
    list[str] | None,
    Option("--memory", metavar="DATA", help="A translation memory, in any corpus format. Later ones win."),
]
MemoryEncoding = Annotated[str | None, Option(help="The encoding of the memories. Default: --encoding.")]
Placeholders = Annotated[
    list[str] | None, Option("--placeholder", metavar="REGEX", help="Keep matching text unchanged. May be repeated.")
]
EnsembleModels = Annotated[
    list[str] | None,
    Option("--ensemble", metavar="MODEL", help="Average with another model of the same tokenizer. May be repeated."),
]
AsJson = Annotated[bool, Option("--json", help="Write JSON.")]
HtmlPath = Annotated[Path | None, Option("--html", metavar="FILE", help="Also write an HTML page.")]
