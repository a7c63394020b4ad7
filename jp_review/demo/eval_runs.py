"""Writes two made-up runs of an eval, in which an agent decides on refunds."""

from pathlib import Path

import orjson

from jp_review.core.exact_json import Json

_POLICY = "Refund the price of an item, without shipping, within 30 days of delivery."
_ITEMS = (
    "kettle", "lamp", "backpack", "keyboard", "teapot", "blanket", "headphones", "umbrella",
    "notebook", "toaster", "doormat", "clock",
)  # fmt: skip
_TRIAL_COUNT = 2
_MAX_AGE_DAYS = 30


def write_eval_runs(directory: Path) -> None:
    """Write `baseline.jsonl`, which refunds late returns, and `candidate.jsonl`, shipping."""
    directory.mkdir()
    for run in ("baseline", "candidate"):
        rows = (
            _build_row(run, task, trial)
            for task in range(len(_ITEMS))
            for trial in range(_TRIAL_COUNT)
        )
        lines = (orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        (directory / f"{run}.jsonl").write_bytes(b"".join(lines))


def _build_row(run: str, task: int, trial: int) -> dict[str, Json]:
    """Return one trial of a refund task. Each `run` has its own deliberate mistake."""
    order_id, age_days = f"A-{101 + task}", 45 if task % 3 == 1 else 3 + task
    order = {"price": 20 + 5 * task, "shipping": 6 if task % 6 == 2 else 0, "age_days": age_days}
    expected_amount = order["price"] if age_days <= _MAX_AGE_DAYS else 0
    amount = expected_amount
    if run == "baseline" and (task + trial) % 4:
        amount = order["price"]
    elif run == "candidate" and amount:
        amount += order["shipping"]
    messages: list[Json] = [
        {"role": "system", "content": _POLICY},
        {"role": "user", "content": f"I want to return the {_ITEMS[task]} from order {order_id}."},
        *_build_step("get_order", {"order": order_id}, order),
        *(
            _build_step("refund", {"order": order_id, "amount": amount}, {"refunded": amount})
            if amount
            else _build_step("decline", {"order": order_id}, {"declined": True})
        ),
        {
            "role": "assistant",
            "content": f"I have refunded ${amount}." if amount else "It is too late for a refund.",
        },
    ]
    labels = {"task_id": task + 1, "trial": trial, "reward": int(amount == expected_amount)}
    return labels | {
        "info": {"expected": f"refund {expected_amount}" if expected_amount else "decline"},
        "messages": messages,
    }


def _build_step(tool: str, arguments: Json, result: Json) -> list[Json]:
    """Return two chat messages: the call of `tool`, and its `result`."""
    function = {"name": tool, "arguments": orjson.dumps(arguments).decode()}
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": tool, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": tool, "content": orjson.dumps(result).decode()},
    ]
