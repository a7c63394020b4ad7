import pytest

from scripts.screenshots import SCENES, press_keys
from tests.support.driving import create_app

SCREENS = SCENES | {"help": ["enter", "?"], "outline": ["enter", "O"]}


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["80x24", "wide"])
@pytest.mark.parametrize("screen", SCREENS)
def test_screen(demo, snap_compare, screen, size):
    assert snap_compare(
        create_app(project=demo),
        terminal_size=size,
        run_before=lambda pilot: press_keys(pilot, SCREENS[screen]),
    )
