from streamlit.testing.v1 import AppTest

from tests.dashboards.answered import markdown


def drawn(classes):
    def script(classes):
        from benchledger.dashboards.confusions import show_confusions
        from benchledger.queries.confusions import ConfusionMatrix, MatrixCell

        items = {MatrixCell(f"c{n}", f"c{n}"): ["a"] for n in range(classes)}
        items |= {MatrixCell(f"c{n}", None): ["b"] * (n + 1) for n in range(classes)}
        show_confusions(ConfusionMatrix("7f3a", items, unscored=3, unknown=2))

    app = AppTest.from_function(script, args=(classes,), default_timeout=120).run()
    assert not app.exception
    return app, [each.proto.body for each in app.get("html")]


def test_many_classes_lead_with_the_commonest_confusions():
    app, (mistakes, matrix) = drawn(77)
    assert "The commonest 10 of 77 confusions" in mistakes
    assert mistakes.index("77 of 78") < mistakes.index("68 of 69")
    assert "./run?run=7f3a&amp;confusion=c76%20%E2%86%92" in mistakes
    assert matrix.count("<a ") == 2 * 77
    assert "leaves out 3 that failed" in markdown(app)
    assert "leaves out 2 whose classes were not recorded" in markdown(app)


def test_a_matrix_that_is_too_large_to_draw_says_so():
    app, parts = drawn(151)
    assert len(parts) == 1
    assert "too many to draw" in markdown(app)
