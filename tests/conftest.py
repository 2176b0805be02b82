import pytest
from commands import OCVQA, ocvqa_json


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the checks that take many minutes")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        long = [item for item in items if item.get_closest_marker("long")]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if item not in long]


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """One home for the tests of the group `smoke`, which share its artifacts. Its name is awkward on purpose."""
    return tmp_path_factory.mktemp("runs") / "mes essais à moi"


@pytest.fixture(scope="session")
def smoke(home):
    """What `ocvqa run smoke --json` printed, from the installed program."""
    return ocvqa_json("run", "smoke", "--home", home, command=OCVQA)
