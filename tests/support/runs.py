"""Writes runs of rewarded trials."""

import json


def build_row(task, reward, trial=0, *, prompt=None, answer="Done.", **columns):
    messages = [
        {"role": "user", "content": prompt or f"Solve problem {task}."},
        {"role": "assistant", "content": answer},
    ]
    row = {"task_id": task, "trial": trial, "reward": reward, "messages": messages, **columns}
    return {key: value for key, value in row.items() if value is not None}


def write_rows(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_two_runs(directory):
    """Write `old` and `new`, in which task 1 regresses, and tasks 2 and 10 are fixed."""
    rewards_by_run = {
        "old": {1: [1, 1], 2: [0, 0], 3: [1, 0], 10: [0, 1], 4: [1, 1]},
        "new": {1: [1, 0], 2: [1, 1], 3: [0, 1], 10: [1, 1], 5: [0, None]},
    }
    for name, rewards_by_task in rewards_by_run.items():
        rows = [
            build_row(
                task, reward, trial, answer=f"Answer {name} {task} {trial}.", price=task + trial
            )
            for task, rewards in rewards_by_task.items()
            for trial, reward in enumerate(rewards)
        ]
        write_rows(directory / f"{name}.jsonl", rows)
    return directory
