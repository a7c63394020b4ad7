"""Builds runs of rewarded trials, as dataset rows."""

import json
from pathlib import Path

from jp_review.project import Project
from tests.support.logs import encode_jsonl, write_file


def build_trial(task, trial, reward, seats=(), answer="Booked.", **fields):
    """Return a row in which the assistant calls `book` once for each of `seats`."""
    messages = [{"role": "user", "content": f"Book flight {task}."}]
    for index, seat in enumerate(seats):
        function = {"name": "book", "arguments": json.dumps({"flight": "HAT1", "seat": seat})}
        call = {"id": f"c{index}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{index}", "content": "ok"})
    messages.append({"role": "assistant", "content": answer})
    return {"task_id": task, "trial": trial, "reward": reward, "messages": messages, **fields}


def write_run(directory, name, trials):
    path = directory / f"{name}.jsonl"
    write_file(path, encode_jsonl(trials))
    return path


def load_project(*paths):
    return Project.from_directory(Path(), from_paths=paths)


def find_trial(workspace, run, task=1):
    (conversation,) = workspace.conversations(filter=f"run={run} task={task}")
    return conversation
