"""Chooses the quick tier for `--quick`, and shares the tests out among parallel workers."""

from collections import Counter

import pytest

# Roughly how many seconds a test takes if it uses this fixture or has this marker.
SLOW = {
    "own_postgres": 100,  # The stack's, which waits for its schedule.
    "slow": 10,
    "prefect_server": 15,
    "page": 15,
    "ollama": 5,
    "empty_mirror": 2,
    "real_data": 2,
    "postgres": 1,
}
END_TO_END = {"cli": 0.5, "server": 0.3, "store": 0.3}


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out the slow tests, and all but the first end-to-end test of each file",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes over two seconds, so --quick leaves it out")


@pytest.hookimpl(trylast=True)  # After -k and -m have chosen.
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        quick = select_quick(items)
        config.hook.pytest_deselected(items=list(set(items) - set(quick)))
        items[:] = quick
    if hasattr(config, "workerinput"):
        share_out(items)


def share_out(items):
    """Mark the groups of tests that one worker runs, and put the slowest groups first.

    A long group that started last would leave the other workers idle.
    """
    seconds = Counter()
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        seconds[group_of(item)] += estimate_seconds(item)
    items.sort(key=lambda item: (-seconds[group_of(item)], group_of(item)))


def group_of(item):
    """A test's file, unless it needs a server that is too costly to start in every worker."""
    return "prefect" if "prefect_server" in item.fixturenames else item.nodeid.partition("::")[0]


def select_quick(items):
    quick, sampled = [], set()
    for item in items:
        needs = read_needs(item)
        if needs & SLOW.keys():
            continue
        if needs & END_TO_END.keys():
            if item.path in sampled:
                continue
            sampled.add(item.path)
        quick.append(item)
    return quick


def estimate_seconds(item):
    known = SLOW | END_TO_END
    return max((known[name] for name in read_needs(item) & known.keys()), default=0.05)


def read_needs(item):
    """The names of a test's fixtures and markers."""
    needs = {*item.fixturenames, *(marker.name for marker in item.iter_markers())}
    # Some fixtures ask for the server only once they see this parameter.
    if hasattr(item, "callspec") and "postgresql" in item.callspec.id.split("-"):
        needs.add("postgres")
    return needs
