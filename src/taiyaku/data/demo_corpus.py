"""A generated English-Japanese corpus in the style of research abstracts, from a small synchronous grammar."""

import random
import re

from taiyaku.text.languages import TextPair
from taiyaku.utils.errors import UserError

MAX_PAIRS = 100_000

# ";" separates a rule's alternatives, and "=" separates an alternative's English from its Japanese. {name} is a
# nonterminal, which expands to the same alternative in both languages.
_RULES = {
    "sentence": """
        {we} {did} {method} for {task}.={we}は{task}のための{method}を{did}。;
        {where}, {we} {did} {method} for {task}.={where}、{we}は{task}のための{method}を{did}。;
        {we} {did} {method} that {improves}.={we}は{improves}{method}を{did}。;
        {we} {did} {method} using {data}.={we}は{data}を用いて{method}を{did}。;
        {we} applied {method} to {task}.={we}は{method}を{task}に適用した。;
        {we} compared {method} with {system} on {data}.={we}は{data}で{method}を{system}と比較した。;
        {we} trained {system} on {data} for {task}.={we}は{task}のために{data}で{system}を訓練した。;
        {system} {improves} in {task}.={system}は{task}において{improves}。;
        {evidence} {showed} that {system} {improves}.={evidence}は{system}が{improves}ことを{showed}。;
        {system} requires {data} because {task} is {hard}.={task}は{hard}ため、{system}は{data}を必要とする。;
        although {task} is {hard}, {system} {improves}.={task}は{hard}が、{system}は{improves}。;
        {system} {improves} when {data} is available.={data}が利用できる場合、{system}は{improves}。""",
    "we": "we=我々; the authors=著者ら; our team=我々のチーム; the researchers=研究者ら",
    "where": "in this paper=本論文では; in this study=本研究では; first=まず; next=次に; finally=最後に; recently=最近",
    "did": """proposed=提案した; developed=開発した; evaluated=評価した; designed=設計した; implemented=実装した;
        introduced=導入した; analysed=分析した; released=公開した; examined=検討した; built=構築した""",
    "method": "a {kind} {tool}={kind}{tool}",
    "kind": """new=新しい; simple=単純な; fast=高速な; robust=頑健な; statistical=統計的な; flexible=柔軟な;
        practical=実用的な; lightweight=軽量な; general=汎用的な; probabilistic=確率的な; hierarchical=階層的な""",
    "tool": """method=手法; model=モデル; algorithm=アルゴリズム; system=システム; framework=枠組み;
        network=ネットワーク; classifier=分類器; decoder=デコーダ; encoder=エンコーダ; filter=フィルタ""",
    "system": "this {tool}=この{tool}; our {tool}=我々の{tool}; the conventional {tool}=従来の{tool}",
    "task": """machine translation=機械翻訳; speech recognition=音声認識; image classification=画像分類;
        question answering=質問応答; information retrieval=情報検索; summarisation=要約; parsing=構文解析;
        anomaly detection=異常検知; weather forecasting=天気予報; robot control=ロボット制御;
        medical diagnosis=医療診断; signal processing=信号処理; route planning=経路計画""",
    "improves": "{raises} {merit}={merit}を{raises}; {lowers} {cost}={cost}を{lowers}",
    "raises": "improves=改善する; increases=高める; maintains=維持する; greatly improves=大幅に改善する",
    "merit": "accuracy=精度; quality=品質; speed=速度; stability=安定性; efficiency=効率; reliability=信頼性",
    "lowers": "reduces=削減する; suppresses=抑える; halves=半減させる; slightly reduces=わずかに削減する",
    "cost": "errors=誤り; noise=雑音; latency=遅延; memory usage=メモリ使用量; training time=学習時間; cost=コスト",
    "data": "a {scale} {resource}={scale}{resource}",
    "scale": "large=大規模な; small=小規模な; public=公開の; multilingual=多言語の; standard=標準的な",
    "resource": "corpus=コーパス; dataset=データセット; database=データベース; dictionary=辞書; benchmark=ベンチマーク",
    "evidence": """the experiments=実験; the results=結果; the simulation=シミュレーション; the survey=調査;
        the analysis=分析""",
    "showed": "showed=示した; suggested=示唆した; confirmed=裏付けた; revealed=明らかにした",
    "hard": "difficult=難しい; complex=複雑である; expensive=高価である; unstable=不安定である",
}
_ALTERNATIVES = {
    name: [alternative.strip().split("=") for alternative in rule.split(";")] for name, rule in _RULES.items()
}


def generate_pairs(count: int, seed: int) -> list[TextPair]:
    """Return `count` pairs with distinct English sides. A smaller `count` gives a prefix of a larger one."""
    if count > MAX_PAIRS:
        raise UserError(f"The demo corpus has at most {MAX_PAIRS:,} pairs, but count is {count:,}.")
    generator = random.Random(seed)
    japanese_by_english: dict[str, str] = {}
    while len(japanese_by_english) < count:
        english, japanese = _expand_rule("sentence", generator)
        japanese_by_english[english[0].upper() + english[1:]] = japanese
    return list(japanese_by_english.items())


def _expand_rule(rule_name: str, generator: random.Random) -> TextPair:
    english, japanese = generator.choice(_ALTERNATIVES[rule_name])
    for nonterminal in re.findall(r"\{(\w+)\}", english):
        english_expansion, japanese_expansion = _expand_rule(nonterminal, generator)
        english = english.replace(f"{{{nonterminal}}}", english_expansion)
        japanese = japanese.replace(f"{{{nonterminal}}}", japanese_expansion)
    return english, japanese
