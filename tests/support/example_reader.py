"""The example reader of docs/architecture.md. Each line of its format is one conversation."""

from functools import partial

from jp_review.sources.readers.log import Log, choose_title, sanitize_id
from jp_review.sources.readers.reader import Reader
from jp_review.sources.readers.record_locator import locate_records
from jp_review.sources.readers.transcript_builder import TranscriptBuilder


class QuizReader(Reader):
    agent = "quiz"

    def matches_record(self, value):
        return isinstance(value, dict) and "quiz_id" in value

    def iter_logs(self, path, records, problems):
        for position, record in enumerate(records):
            locator = locate_records(path, [record])
            yield Log(
                sanitize_id(self.agent, record.value["quiz_id"]),
                self.agent,
                path,
                choose_title(record.value["question"]),
                partial(read_entries, locator),
                revision=locator.digest,
                position=position,
            )


def read_entries(locator):
    quiz, builder = locator.read_value(), TranscriptBuilder()
    builder.begin_record(quiz["quiz_id"])
    builder.add_prompt(quiz["question"])
    builder.add_response(quiz["response"])
    return builder
