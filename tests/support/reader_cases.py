"""Loads the fixture logs that each show one edge case of a format."""

import json
from pathlib import Path

from jp_review import Workspace

READER_CASES_DIRECTORY = Path(__file__).parent.parent / "fixtures/reader-cases"


def open_case(name):
    return Workspace(from_paths=READER_CASES_DIRECTORY / name)


def query_values(workspace, sql):
    return [value for row in workspace.query(sql).rows for value in row]


def load_json(path):
    return json.loads(path.read_text("utf-8"))
