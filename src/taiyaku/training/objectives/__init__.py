"""An objective turns a batch into losses, and names the parameter group that each loss updates."""

from taiyaku.config.schema import Config
from taiyaku.models.seq2seq import Seq2SeqModel
from taiyaku.training.objectives.base import Objective, ObjectiveFactory
from taiyaku.training.objectives.cross_entropy import CrossEntropyObjective
from taiyaku.training.objectives.custom import check_parameter_groups
from taiyaku.training.objectives.gumbel import GumbelObjective
from taiyaku.training.objectives.reward import RewardObjective

ADVERSARIAL_OBJECTIVES: dict[str, ObjectiveFactory] = {"gumbel": GumbelObjective, "reward": RewardObjective}


def build_objective(model: Seq2SeqModel, config: Config, custom_objective: ObjectiveFactory | None = None) -> Objective:
    if custom_objective:
        objective = custom_objective(model, config)
        check_parameter_groups(objective, model)
        return objective
    if config.adversarial.enabled:
        return ADVERSARIAL_OBJECTIVES[config.adversarial.method](model, config)
    return CrossEntropyObjective(model, config)
