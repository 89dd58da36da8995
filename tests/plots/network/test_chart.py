from functools import cache
from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import QRectF

import gdviz
from gdviz.models.mlp.layout import NetworkLayout
from gdviz.models.mlp.options import MAX_LAYERS, MAX_UNITS
from gdviz.plots.network.diagram import MAX_LINES, Diagram, Unit
from gdviz.plots.network.headers import ColumnHeaders
from tests.plots.probe import ChartProbe


@cache
def train_xor_network(*layers, **options):
    return gdviz.fit(sample="xor", layers=list(layers), lr=0.03, epochs=4, **options)


def to_chart_point(pixel):
    return np.array([pixel[0], -pixel[1]])


def make_diagram(sizes, width=470, height=230):
    return Diagram(NetworkLayout(sizes), [np.arange(size) for size in sizes], QRectF(40, 24, width, height))


@pytest.mark.parametrize("panel_size", [(330, 150), (470, 230), (1500, 800)])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (2, 8, 6, 1), (64, 32, 10), (2, *[128] * 6, 1), (1000, 9, *[3] * 7, 40)]
)
def test_unit_boxes_are_disjoint_and_hit_testable(sizes, panel_size):
    diagram = make_diagram(sizes, *panel_size)
    boxes = [box for column in diagram.columns for box in (*column.tiles, column.mosaic) if box.isValid()]
    assert not any(box_a.intersects(box_b) for box_a, box_b in combinations(boxes, 2))
    assert all(diagram.box.adjusted(-40, -1, 40, 1).contains(box) for box in boxes)
    assert len(diagram.weight_indices) <= 2 * MAX_LINES
    for layer, column in enumerate(diagram.columns):
        for unit in range(0, sizes[layer], 7):
            assert diagram.find_unit_at(column.get_unit_rect(unit).center()) == Unit(layer, unit)


def test_edge_connects_units_and_color_shows_sign():
    run = train_xor_network(2)
    probe = ChartProbe(run, "network", step=20, size=(800, 450))
    diagram, point = probe.chart.diagram, run.get_points(20)
    assert sorted(diagram.weight_indices) == [0, 1, 2, 3, 6, 7]
    for index, curve in zip(diagram.weight_indices, diagram.curves, strict=True):
        layer, unit, source = diagram.layout.locate_parameter(index)
        assert curve[0, 1] == diagram.columns[layer - 1].tiles[source].center().y()
        assert curve[-1, 1] == diagram.columns[layer].tiles[unit].center().y()
        x, y = curve[6].astype(int)
        red, green, _ = probe.pixels[y - 1 : y + 2, x].sum(axis=0)
        assert (green > red) == (point[index] > 0)
        assert probe.chart.find_weight_at(to_chart_point(curve[6])) == index


def test_edges_can_show_gradients():
    run = train_xor_network(2)
    chart = ChartProbe(run, "network", step=5, network_lines="gradients").chart
    tooltip = chart.get_hover_text(to_chart_point(chart.diagram.curves[1][6]))
    value = float(tooltip.split(" is ")[1].split(";")[0].replace("−", "-"))
    assert value == pytest.approx(run.explain(5).gradient[1], rel=1e-3)


def test_unit_image_shows_activation_over_features():
    run = train_xor_network(2, activation="tanh")
    probe = ChartProbe(run, "network", step=9)
    (left, right), (bottom, _) = probe.chart.responses.limits
    weights, biases = run.params_at(9)[:4].reshape(2, 2), run.params_at(9)[4:6]
    assert probe.values[1][:, 0, 0] == pytest.approx(np.tanh(weights @ (left, bottom) + biases))
    assert probe.values[1][:, 0, -1] == pytest.approx(np.tanh(weights @ (right, bottom) + biases))


def test_unit_image_shows_class_means_with_many_features():
    x = np.random.default_rng(0).normal(size=(90, 5))
    y = 1 * (x[:, 0] > 0)
    run = gdviz.fit(x, y, model="mlp", layers=[3], lr=0.03, epochs=4)
    means = [run.predict(x[y == class_index]).mean() for class_index in (0, 1)]
    assert (ChartProbe(run, "network").values[-1].ravel() + 1) / 2 == pytest.approx(means)


def test_wide_layer_shows_selected_weight_and_no_dead_unit():
    run = train_xor_network(40, 40, activation="relu")
    layout = run.objective.layout
    probe = ChartProbe(run, "network", is_live=True, weight=layout.get_parameter_index(2, 33, 37))
    first_column, second_column = probe.chart.diagram.columns[1:3]
    assert 37 in first_column.units and 33 in second_column.units and len(first_column.mosaic_units) > 30
    assert probe.get_run_mask(0).sum() > 60
    assert all(probe.values[2][unit].any() for unit in second_column.units if unit != 33)


@pytest.mark.parametrize(
    ("hidden_sizes", "expected_layers"),
    [
        ((1,), [(2,), (1, 1)]),
        ((3, 1), [(2, 1), (4, 1), (3,), (3, 2), (3,), (3, 1, 1)]),
        ((MAX_UNITS,), [(MAX_UNITS - 1,), (MAX_UNITS, MAX_UNITS)]),
    ],
)
def test_buttons_add_and_remove_units_and_layers_within_limits(hidden_sizes, expected_layers):
    headers = ColumnHeaders(make_diagram((2, *hidden_sizes, 1)), QRectF(0, 0, 520, 290), has_buttons=True)
    assert [button.layers for button in headers.buttons] == expected_layers


def test_buttons_respect_layer_limit():
    headers = ColumnHeaders(make_diagram((2, *[2] * MAX_LAYERS, 1)), QRectF(0, 0, 520, 290), has_buttons=True)
    assert max(len(button.layers) for button in headers.buttons) == MAX_LAYERS
