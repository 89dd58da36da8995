"""The inspector and scoreboard tables are complete, legible and identical in the window and exports."""

from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.comparison import score_run
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.figure import Page
from gdviz.plots.scene.scene import build_scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.tables.blocks import get_page_range, split_terms
from gdviz.plots.tables.formulas import render_formulas
from gdviz.plots.tables.inspector import TableFitter, build_step_table
from gdviz.plots.tables.layout import TableLayout
from gdviz.plots.tables.scores import lay_out_scores

pytestmark = [
    pytest.mark.usefixtures("qapp"),
    # ziamath finds its fonts through a deprecated call.
    pytest.mark.filterwarnings(r"ignore:\w+ is deprecated. Use files:DeprecationWarning"),
]

X = np.random.default_rng(0).normal(1e3, 1e-3, (30, 7))
PANEL_SIZE = 486, 192  # the inspector's size at 1280×720
CASES = {
    "adam": ((), {"optimizer": "adam", "scale": "standard", "batch_size": 8}),
    "penalties": ((), {"l1": 0.1, "l2": 0.2, "clip": 1, "loss": "huber"}),
    "bug": ((), {"mistake": "uphill"}),
    "one variable": ((), {"formula": "theta^2"}),
    "long formula": ((), {"landscape": "bowl", "optimizer": "radam"}),
    "long names": ((), {"sample": "s-curve"}),
    "features": ((X, X.sum(axis=1)), {}),
    "two features": ((X[:, :2], X[:, 0]), {}),
    "products": ((X[:, :3], X[:, 0]), {"degree": 2}),
    "softmax": ((X, np.arange(30) % 3), {"model": "logistic"}),
    "network": ((), {"sample": "spirals", "l2": 0.1}),
    "chain": ((), {"sample": "xor", "layers": [1, 1, 1], "optimizer": "plain"}),
}


def make_table_layout(run, size=PANEL_SIZE, playhead=2, **view_options):
    view = View(**view_options)
    table = build_step_table(Snapshot.compute_exact(build_scene([run]), view, playhead), view)
    return TableFitter().fit_table(table, render_formulas(table.get_formulas(), "black"), size, (0.5, 1.0))


def get_texts(table_layout):
    return [text.text for text in table_layout.texts]


@pytest.mark.parametrize("case", CASES)
def test_texts_are_not_clipped_or_overlapping(case):
    data, options = CASES[case]
    run = gdviz.fit(*data, lr=0.01, epochs=3, **options)
    for size, weight in (
        (PANEL_SIZE, 0),
        (PANEL_SIZE, run.objective.parameter_count - 1),
        ((380, 150), 1),
        ((1000, 500), 1),
    ):
        table_layout, scale = make_table_layout(run, size, weight=weight)
        assert table_layout.is_within_bounds and scale >= (0.75 if size[0] >= PANEL_SIZE[0] else 0.5)
        assert not any("…" in text for text in get_texts(table_layout))
        boxes = [text.box for text in table_layout.texts if text.text] + [
            box for box, _ in table_layout.formulas
        ]
        assert all(box.left() >= -0.01 and box.right() <= table_layout.width + 0.01 for box in boxes)
        assert not any(
            box_a.adjusted(0, 1, 0, -1).intersects(box_b) for box_a, box_b in combinations(boxes, 2)
        )


@pytest.mark.parametrize("playhead", [2, 3])
def test_data_units_row_matches_params(playhead):
    run = gdviz.fit(scale="standard", lr=0.1, epochs=3)
    visible_texts = get_texts(make_table_layout(run, playhead=playhead)[0])
    start = visible_texts.index("in data units") + 1
    assert [float(text.replace("−", "-")) for text in visible_texts[start : start + 2]] == pytest.approx(
        run.params_at(playhead), 1e-5
    )


def test_inputs_are_listed_or_counted():
    two_feature_texts, seven_feature_texts = (
        get_texts(make_table_layout(gdviz.fit(x, x[:, 0], lr=0.01, epochs=3))[0]) for x in (X[:, :2], X)
    )
    assert {"x₁", "x₂", "intercept"} <= set(two_feature_texts)
    assert any(text.endswith("6 more inputs") for text in seven_feature_texts)


def test_paging_reaches_every_parameter():
    run, weight, visited_texts = gdviz.fit(X, X.sum(axis=1), lr=0.01, epochs=3), 0, set()
    for _ in range(run.objective.parameter_count):
        table_layout, _ = make_table_layout(run, weight=weight)
        visited_texts = visited_texts | set(get_texts(table_layout))
        weight = table_layout.pagers["weight"].next_value
    assert visited_texts >= set(run.objective.parameter_names)
    assert get_page_range(6, 7, 3) == range(4, 7)


def test_small_network_lists_all_values_of_step():
    run = gdviz.fit(sample="xor", layers=[2], optimizer="plain", lr=0.5, epochs=1)
    numbers = [text.replace("−", "-") for text in get_texts(make_table_layout(run)[0])]
    numbers = np.array([float(text) for text in numbers if text.lstrip("-")[:1].isdigit()])
    row = run.objective.rows[run.explain(2).get_batch_indices()[0]]
    for required_value in (*run.get_points(2), *row, run.get_points(3)[0]):
        assert np.isclose(numbers, required_value, rtol=1e-3, atol=1e-4).any()


def test_formula_wraps_only_between_terms():
    assert split_terms(r"(a + b)^{c - d} - \left|e + f\right|") == [
        "(a + b)^{c - d}",
        r"{-}\ \left|e + f\right|",
    ]


@pytest.mark.parametrize("plot", ["step", "scoreboard"])
@pytest.mark.parametrize("epochs", [0, 5])
def test_inspector_and_scoreboard_export_as_images(plot, epochs):
    image = Page(
        build_scene([gdviz.fit(lr=0.1, epochs=epochs)]), View(), plot, (640, 360), "light"
    ).render_image(1)
    body = np.frombuffer(image.constBits(), np.uint32).reshape(360, 640)[45:300]
    assert (len(np.unique(body)) > 20) == (plot == "scoreboard" or epochs > 0)


def test_wide_network_lists_chain_values_and_target_output():
    run = gdviz.fit(X, np.arange(30) % 10, model="mlp", loss="log", layers=[16], lr=0.01, epochs=3)
    visible_texts = get_texts(make_table_layout(run)[0])
    target_index = next(index for index, text in enumerate(visible_texts) if text.startswith("target y"))
    assert visible_texts[target_index + 1] == "1"
    assert {"input x₁", "sum z⁽¹⁾₁", "unit h⁽¹⁾₁"} <= set(visible_texts)
    assert "forward pass" in get_texts(make_table_layout(run, (1000, 500))[0])


@pytest.mark.parametrize("case", CASES)
def test_table_layouts_paint_at_degenerate_sizes(case):
    """A panel has such sizes temporarily during layout."""
    data, options = CASES[case]
    scene, view = build_scene([gdviz.fit(*data, lr=0.01, epochs=3, **options)]), View()
    table = build_step_table(Snapshot.compute_exact(scene, view, 2), view)
    layout_fns = table.get_layouts(render_formulas(table.get_formulas(), "black"))
    score_layout_fn = partial(lay_out_scores, scene, [score_run(scene.series_list[0].run)])
    image = QImage(50, 50, QImage.Format.Format_ARGB32_Premultiplied)
    for layout_fn, width, height in product(
        [*layout_fns, score_layout_fn], (-22, 0, 1, 30, 120, 225), (0, 400)
    ):
        layout_fn(table_layout := TableLayout(width, height))
        assert table_layout.texts and not (height == 0 and table_layout.is_within_bounds)
        with QPainter(image) as painter:
            table_layout.paint(
                Canvas(painter, load_theme("light"), QRectF(image.rect()), ((0, 1), (0, 1))), 0
            )
