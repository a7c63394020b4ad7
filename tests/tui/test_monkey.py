import os
import random

from textual import events

from jp_review import Filter, Workspace
from jp_review.tui.keys import bindings
from jp_review.tui.widgets.help import Help
from tests.support.driving import run_app
from tests.support.jp import (
    SAMPLE_ENTRIES,
    make_assistant_message,
    make_config_delta,
    make_tool_call,
    make_tool_result,
)
from tests.support.mouse import post_click, post_drag, post_mouse_event, post_resize
from tests.support.texts import UNSAFE_TEXT
from tests.support.trial_runs import build_trial, load_project, write_run

EXTRAS = [
    make_assistant_message("| a | b |\n|---|---|\n| 日本 | 👨‍👩‍👧 |\n\n```py\nx = 1\n```\r\n\tend"),
    make_assistant_message(""),
    make_assistant_message(UNSAFE_TEXT),
    make_assistant_message("line\n" * 400),
    make_tool_call(a="x\ny", b=""),
    make_tool_result('{"a":"b\\nc"}'),
    {"type": "novel"},
    make_config_delta({"a": 1}),
]
KEYS = sorted(
    {key for context in bindings.CONTEXTS for binding in context for key in binding.key.split(",")}
)
KEYS.remove("ctrl+c")
KEYS += ["enter", "escape"] * 6 + ["v", "j", "m", "s", "a", "1", "x", "backspace"] * 2
MOUSE_EVENTS = [
    events.MouseDown,
    events.MouseMove,
    events.MouseUp,
    events.MouseScrollDown,
    events.MouseScrollUp,
]
SEED = int(os.environ.get("MONKEY_SEED", "1"))
STEP_COUNT = int(os.environ.get("MONKEY_STEPS", "2500"))


def choose_position(rng, size):
    """Return a cell; one in four is at the window's edge or outside it."""
    if rng.random() < 0.75:
        return tuple(rng.randrange(length) for length in size)
    return tuple(
        rng.choice([-500, -1, 0, rng.randrange(length), length - 1, length, 9999])
        for length in size
    )


def choose_size(rng):
    """Return a window size; each dimension is tiny in one case of three."""
    return tuple(
        rng.choice([1, rng.randint(1, 12)]) if rng.random() < 1 / 3 else rng.randint(low, high)
        for low, high in ((13, 170), (5, 50))
    )


def post_mouse_input(rng, app):
    position, roll = choose_position(rng, app.size), rng.random()
    if roll < 0.3:
        for _ in range(rng.choice([1, 1, 2, 3])):
            post_click(app, *position, button=rng.choice([1, 1, 1, 2, 3]))
    elif roll < 0.55:
        post_drag(app, position, choose_position(rng, app.size))
    else:
        # Unpaired events: a key, a resize or another screen can interrupt a drag.
        post_mouse_event(app, rng.choice(MOUSE_EVENTS), *position, button=rng.choice([0, 1, 1]))


async def send_random_input(driver, rng, step_count, keys, change_files):
    """Send `step_count` random inputs, among them `keys` and calls of `change_files`, then quit."""
    app = driver.app
    for step in range(step_count):
        roll = rng.random()
        if roll < 0.82:
            key = rng.choice(keys)
            if key == "q":
                await driver.wait_until_idle()
            if key != "q" or len(app.screen_stack) > 1:
                driver.send_keys(key)
        elif roll < 0.965:
            post_mouse_input(rng, app)
        elif roll < 0.985:
            post_resize(app, *choose_size(rng))
        elif roll < 0.99:
            app.post_message(rng.choice([events.AppBlur, events.AppFocus])())
        else:
            change_files()
        if step % 10 == 0:
            await driver.wait_until_idle()
            assert app.is_running, f"exited at step {step}"
            # Key bindings belong to widgets, so a screen without focus ignores every key.
            assert app.focused or isinstance(app.screen, Help), f"no focus at step {step}"
    await driver.wait_until_idle()
    assert app.is_running
    driver.send_keys("ctrl+q", *rng.choices(keys, k=20))
    await driver.wait_until(lambda: app.return_code == 0)


async def test_app_survives_random_input(jp):
    rng = random.Random(SEED)
    chats = [
        jp.create_conversation([make_config_delta({"a": 1}), *SAMPLE_ENTRIES, *EXTRAS]),
        jp.create_conversation(EXTRAS + SAMPLE_ENTRIES),
        jp.create_conversation([]),
    ]

    def change_files():
        chat = rng.choice(chats)
        rng.choice([chat.save_as_old_jp, chat.save_as_new_jp])()
        chat.append_events(rng.choice(EXTRAS))

    async with run_app() as driver:
        await send_random_input(driver, rng, STEP_COUNT, KEYS, change_files)
    assert Workspace().check() == []
    assert len(Workspace().notes(Filter(history=True))) >= min(5, STEP_COUNT // 1000)


async def test_task_grid_and_side_by_side_survive_random_input(repo):
    rng = random.Random(SEED)

    def write_random_run(name):
        trials = [
            build_trial(task, trial, rng.randint(0, 1), rng.choices([1, 2, UNSAFE_TEXT], k=task))
            for task in range(4)
            for trial in range(2)
        ]
        return write_run(repo, name, trials)

    project = load_project(*map(write_random_run, ("base", "next", "third")))
    keys = KEYS + ["vertical_line", "space", "tab", "X"] * 5
    async with run_app(project=project, size=(130, 30)) as driver:
        await driver.press_keys("|")
        await driver.press_keys("enter")
        assert len(driver.app.review_screen.views) == 2
        await send_random_input(
            driver, rng, STEP_COUNT // 12, keys, lambda: write_random_run("third")
        )
