"""Parquet and CSV files, in each layout."""

import csv
import gzip
import io
import json
import pickle
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jp_review import InvalidInputError, Target, Workspace
from jp_review.sources.logs.format_detection import detect_logs
from jp_review.sources.readers import log_files
from jp_review.sources.readers.python_literals import parse_python_literal
from tests.support import logs
from tests.support.logs import write_file

CHAT = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
MESSAGE_ROWS = [
    ["Conversation ID", "Sender", "Message", "Timestamp", "Reward", "Mood"],
    ["t1", "CUSTOMER", 'Said "hi",\nthen', "2026-01-01T10:00:05Z", "", "sad"],
    ["t2", "customer", "007", "2026-01-01T09:00:00Z", "", "calm"],
    ["t1", "Agent", "Hello", "2026-01-01T11:00:00+01:00", "0.50", "calm"],
    ["t1", "agent", "=1+1", "2026-01-01T10:00:05Z", "", ""],
]


def encode_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue().encode()


def write_parquet(path, query):
    with duckdb.connect() as database:
        database.execute(f"COPY ({query}) TO '{path}' (FORMAT parquet, COMPRESSION zstd)")
    return Path(path)


def write_table(path, rows):
    if not str(path).endswith(".parquet"):
        return write_file(path, encode_csv(rows))
    return write_parquet(path, f"FROM read_csv('{write_file('.rows.csv', encode_csv(rows))}')")


def read_conversations(path, **options):
    """Return the attributes and the texts of each conversation, with rejected ones in brackets."""
    result = []
    for conversation in Workspace(from_paths=path, **options).conversations():
        entries = [entry for entry in conversation.entries() if entry.type != "turn_start"]
        attributes = (
            entries.pop(0).to_json()["attributes"] if entries[0].type == "attributes" else {}
        )
        texts = [f"({e.text})" if e.is_abandoned else f"{e.title[0]}:{e.text}" for e in entries]
        result.append((attributes, texts))
    return result


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
@pytest.mark.parametrize(
    ("rows", "attributes", "texts"),
    [
        ([["id", "Messages"], ["007", json.dumps(CHAT)]], {"id": "007"}, ["Y:Q", "A:A"]),
        ([["history", "m"], [repr(CHAT), "{'a': 1}"]], {"m": {"a": 1}}, ["Y:Q", "A:A"]),
        ([["Question", "Answer"], ["[1]", "42"]], {}, ["Y:[1]", "A:42"]),
        ([["query", "response", "answer"], ["Q", "A", "B"]], {"answer": "B"}, ["Y:Q", "A:A"]),
        ([["input", "output"], [json.dumps(CHAT[:1]), "A"]], {}, ["Y:Q", "A:A"]),
        ([["prompt", "completion"], ["Q", ""]], {}, ["Y:Q"]),
        (
            [
                ["prompt", "chosen", "rejected"],
                ["<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n", "A", "B"],
            ],
            {},
            ["S:S", "Y:Q", "A:A", "(B)"],
        ),
        (
            [["chosen", "rejected"], [repr(CHAT), repr([CHAT[0], CHAT[1] | {"content": "B"}])]],
            {},
            ["Y:Q", "A:A", "(B)"],
        ),
        ([["role", "content"], ["user", "Q"], ["assistant", "A"]], {}, ["Y:Q", "A:A"]),
        (
            [["id", "role", "text"], [1, "user", "Q"], [2, "bot", "A"]],
            {"id": [1, 2]},
            ["Y:Q", "A:A"],
        ),
    ],
)
def test_each_layout(name, rows, attributes, texts):
    assert read_conversations(write_table(name, rows)) == [(attributes, texts)]


def test_struct_column_has_same_fingerprint_as_json():
    row = {"id": "a", "reward": 1.0, "messages": logs.build_chat()}
    path = write_parquet("x=[1].data", f"FROM read_json('{write_file('row.json', row)}')")
    (log,), (json_log,) = (detect_logs(each).logs for each in (path, Path("row.json")))
    assert (log.fingerprint, log.labels["reward"]) == (json_log.fingerprint, 1.0)
    assert pickle.loads(pickle.dumps(log)).read_entries().entries == json_log.read_entries().entries


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.csv", encode_csv(MESSAGE_ROWS, lineterminator="\n")),
        ("excel.CSV", b"\xef\xbb\xbf" + encode_csv([*MESSAGE_ROWS, [""] * 6])),
        ("title.csv", encode_csv([["Support export"], [], *MESSAGE_ROWS])),
        (
            "locale.csv",
            b"sep=;\r\n" + encode_csv(MESSAGE_ROWS, delimiter=";").replace(b"0.50", b"0,50"),
        ),
        ("tabs.tsv.gz", gzip.compress(encode_csv(MESSAGE_ROWS, delimiter="\t"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_message_rows_are_grouped_and_sorted_in_each_dialect(name, data):
    assert read_conversations(write_file(name, data)) == [
        (
            {"id": "t1", "reward": 0.5, "Mood": ["calm", "sad", None]},
            ["A:Hello", 'Y:Said "hi",\nthen', "A:=1+1"],
        ),
        ({"id": "t2", "Mood": "calm"}, ["Y:007"]),
    ]


def test_first_groups_are_complete_and_in_order():
    rows = [[f"c{n}", role, f"{role} {n}"] for role in ("user", "agent") for n in range(150)]
    path = write_table("rows.csv", [["chat_id", "role", "content"], *rows])
    all_logs = detect_logs(path).logs
    expected = [(f"user {n}", 2) for n in range(150)]
    assert [(log.title, log.fingerprint.message_count) for log in all_logs] == expected
    assert [log.id for log in detect_logs(path, 3).logs] == [log.id for log in all_logs[:3]]


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_note_survives_growth_move_and_deletion(repo, name):
    rows = [["thread_id", "role", "content"], ["a", "user", "First"], ["b", "user", "Other"]]
    path = write_table(repo / name, rows)
    Workspace(from_paths=path).conversation("First").add({"note": "n"}, Target(message=1))
    write_table(path, [*rows, ["a", "agent", "Later"], ["c", "user", "New"]])
    assert len(Workspace(from_paths=path).conversation("First").entries()) == 4
    path = path.rename(repo / f"moved-{name}")
    conversation = Workspace(from_paths=path).conversation("First")
    assert (len(conversation.notes()), conversation.entries()[-1].text) == (1, "Later")
    path.unlink()
    (note,) = Workspace().notes()
    assert Workspace().conversation(note.link).text_at(note.link) == "First"


def test_columns_option(repo, cli):
    rows = [["ticket", "who", "Body", "output"], [1, "user", "Q", "x"], [1, "Ann", "A", "x"]]
    path = write_table(repo / "tickets.csv", rows)
    error = cli("conversations", "--from", path, code=1).err
    assert "Its columns are ticket, who, Body, output." in error and "--columns" in error
    columns = "role=who,content=body,conversation=ticket"
    assert read_conversations(path, columns=columns) == [
        ({"id": 1, "output_column": "x"}, ["Y:Q", "A:A"])
    ]
    assert read_conversations(path, columns={"prompt": "Body", "conversation": "ticket"})[0][1] == [
        "Y:Q", "A:x", "Y:A", "A:x",
    ]  # fmt: skip
    cli("add", path, "--columns", columns, "--message", 2, "--data", '{"note": "n"}')
    (note,) = Workspace().notes()
    assert Workspace().conversation(note.link).text_at(note.link) == "A"
    for value, reason in (
        ("role=x", "no column x"),
        ("who", "FIELD=COLUMN"),
        ("role=a,run=a", "twice"),
    ):
        assert reason in cli("conversations", "--from", path, "--columns", value, code=1).err


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"from,to,value\nann,bob,3\n", "Its columns are from, to, value"),
        (b"author,text\nAnn,An article\n", "Its columns are author, text"),
        (b"span_id,input,output\n1,Q,A\n", "table of spans"),
        (b"prompt,response\nQ,A\nQ,A,extra\n", "row 3: the number of cells"),
        (b'prompt,response\nQ,A\nQ,"cut off\n', "row 3: a quote"),
        (b"prompt,response\nQ,caf\xe9\n", "not UTF-8"),
        ("prompt,response\n".encode("utf-16"), "UTF-16"),
        (b"PAR1 cut off", "cannot be read"),
    ],
)
def test_bad_table_names_cause(data, reason):
    with pytest.raises(InvalidInputError, match=reason):
        Workspace(from_paths=write_file("table.csv", data)).conversations()


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
@pytest.mark.parametrize(
    "data",
    [
        b'prompt,response,mood\r\nQ,"A\r\nB",calm\nR,C,\r\nS,D,\r',
        b'prompt,response,mood\nQ,"A\r\nB",calm\nR,C\nS,D,,,\n',
        b'prompt, response, mood\nQ, "A\r\nB", calm\n   \nR, C, \nS, D, \n',
    ],
    ids=["mixed line ends", "ragged rows", "spaces"],
)
def test_irregular_csv_reads_like_clean_file(name, data):
    path = write_file(name, gzip.compress(data) if name.endswith(".gz") else data)
    assert read_conversations(path) == [
        ({"mood": "calm"}, ["Y:Q", "A:A\r\nB"]),
        ({}, ["Y:R", "A:C"]),
        ({}, ["Y:S", "A:D"]),
    ]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([["case", "role", "text"], [1, "user", "Q"]], "all rows are one"),
        ([["id", "role", "text"], ["", "user", "Q"]], "an empty id"),
        ([["role", "text", "time"], ["user", "Q", "01/02/2026"]], "order of the file"),
        ([["messages"], [repr(CHAT)], ["[{'role': open('created', 'w')}]"]], "row 2 is skipped"),
    ],
)
def test_ambiguous_table_warns(rows, warning):
    scan_result = detect_logs(write_table("table.csv", rows))
    assert len(scan_result.logs) == 1 and warning in scan_result.problems[0]
    assert not Path("created").exists()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT repeat('x', 1000) AS prompt, 'A' AS completion FROM range(1000)",
        "SELECT [{role: 'user', content: repeat('x', 1000)}] AS messages FROM range(1000)",
    ],
)
def test_decoded_size_limit_covers_dictionary_encoding(monkeypatch, query):
    path = write_parquet("table.parquet", query)
    assert len(detect_logs(path, 1).logs) == 1
    monkeypatch.setattr(log_files, "MAX_DECOMPRESSED_BYTES", 100_000)
    with pytest.raises(InvalidInputError, match="more than the limit"):
        detect_logs(path)


def test_numpy_repr():
    text = (
        "[{'a': array(['x' 'y'], dtype='<U1'), 'b': np.int64(2)}\n {'a': array([], dtype=object)}]"
    )
    assert parse_python_literal(text) == [{"a": ["x", "y"], "b": 2}, {"a": []}]
    for invalid_text in ("[{'a': 1} ... {'a': 2}]", "{'a'}", "['a'", "[1] [2]", "[" * 5000):
        with pytest.raises(ValueError):
            parse_python_literal(invalid_text)


@settings(max_examples=40)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
        lambda children: st.lists(children) | st.dictionaries(st.text(), children),
        max_leaves=8,
    )
)
def test_repr_round_trips(value):
    assert parse_python_literal(repr(value)) == value
