from taiyaku.report.charts import Series, build_line_chart


def test_round_ticks_enclose_points():
    chart = build_line_chart("t", "x", [Series(0, [(50, 12), (100, 29)])])
    assert [tick.label for tick in chart.y_ticks] == ["10", "15", "20", "25", "30"]
    assert chart.series == [Series(0, [(0.5, 0.1), (1, 0.95)])]


def test_single_point_at_origin_has_valid_axes():
    assert build_line_chart("t", "x", [Series(0, [(0, 0)])]).series == [Series(0, [(0, 0)])]
