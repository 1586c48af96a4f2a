from datetime import date

import pytest

from benchledger.domain.errors import InputError
from benchledger.formats.datasets import read_dataset
from benchledger.formats.yaml_files import load_yaml


def chain(links, copies):
    """Anchors that each hold `copies` of the one before."""
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]" for n in range(links))
    return "a0: &a0 x\n" + "\n".join(lines)


def test_settings_have_ordinary_types_and_may_override_a_merge(save):
    path = save("p.yaml", "a: &a {x: 0.5, y: no}\nb: {<<: *a, x: 2024-01-01}")
    assert load_yaml(path) == {
        "a": {"x": 0.5, "y": False},
        "b": {"x": date(2024, 1, 1), "y": False},
    }
    assert load_yaml(save("p.yaml", "# nothing yet")) is None


@pytest.mark.parametrize("read", [load_yaml, read_dataset])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' is also on line 1"),
        ("a: 1\nb: [1, 2\nc: 3", "line 3: .* from line 2"),
        ("é: [ü, *@team.example]", r'line 1: .* in quotes, as in "\*@team.example"'),
        ("a:\n- @team.example", 'line 2: .* in quotes, as in "@team.example"'),
        ("a: 1\nb: \x07", r"line 2: .* U\+0007"),
        ("a: !!python/name:os.getcwd", "line 1: could not determine a constructor"),
        ("a: !!timestamp 2024-13-45", "line 1: this is not a valid timestamp"),
        ("a: &a [*a]", "line 1: .a names no finished anchor"),
        ("- " * 100_000, "line 1: it is nested more than 50"),
        (chain(100, 1), "line 51: it is nested more than 50"),
        (chain(30, 9), "line 8: aliases expand past the limit"),
    ],
    ids=[
        "key",
        "syntax",
        "star",
        "at",
        "control",
        "tag",
        "date",
        "cycle",
        "deep",
        "deep-aliases",
        "bomb",
    ],
)
def test_bad_yaml_is_refused_with_its_line(save, read, content, message):
    with pytest.raises(InputError, match=f"p.yaml, {message}"):
        read(save("p.yaml", content))
