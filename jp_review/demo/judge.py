"""A rule-based judge for `jp-review judge --command`: a run fails if any tool call failed."""

import json
import sys


def main() -> None:
    """Read a judge request from stdin, and print `fail` if it has a tool error, else `pass`."""
    entries = [entry for entry in json.load(sys.stdin.buffer)["entries"] if entry["text"].strip()]
    errors = [entry for entry in entries if entry["role"] == "tool_error"]
    cited = (errors or entries)[-1]
    citation = {"entry": cited["id"], "quote": cited["text"].strip().splitlines()[0]}
    verdict = {"outcome": "fail" if errors else "pass"}
    json.dump({"data": verdict, "citations": [citation]}, sys.stdout)


if __name__ == "__main__":
    main()
