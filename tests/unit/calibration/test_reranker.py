from taiyaku.calibration.reranker import run_coordinate_ascent

GRID = {"length": [0.0, 1.0, 2.0, 3.0, 4.0], "coverage": [0.0, 1.0, 2.0]}


def test_coordinate_ascent_revisits_dependent_weights():
    def compute_objective(weights):
        return 10 * weights["coverage"] - abs(weights["length"] - 2 * weights["coverage"])

    assert run_coordinate_ascent(compute_objective, GRID) == {"length": 4.0, "coverage": 2.0}


def test_constant_objective_keeps_middle_of_grid():
    assert run_coordinate_ascent(lambda weights: 0.0, GRID) == {"length": 2.0, "coverage": 1.0}
