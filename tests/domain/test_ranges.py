from benchledger.domain.ranges import format_level


def test_a_level_is_short_but_never_rounded_to_certainty():
    levels = 0.9, 0.975, 0.957142, 0.99895, 0.99952, 0.999996
    assert list(map(format_level, levels)) == [
        "90%",
        "97.5%",
        "95.7%",
        "99.9%",
        "99.95%",
        "99.9996%",
    ]
