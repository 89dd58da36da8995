"""Checked by mypy only. Registering a class with a protocol does not verify its members; this does."""

from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.common.supervised import SupervisedObjective
from gdviz.models.mlp.capabilities import Layered
from gdviz.models.mlp.objective import NetworkObjective
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.formula.capabilities import Symbolic
from gdviz.objectives.formula.objective import FormulaObjective
from gdviz.objectives.protocol import Objective


def check_conformance(
    base: BaseObjective, supervised: SupervisedObjective, network: NetworkObjective, formula: FormulaObjective
) -> tuple[Objective, Supervised, Penalized, LinearTerms, Layered, Symbolic]:
    return base, supervised, supervised, supervised, network, formula
