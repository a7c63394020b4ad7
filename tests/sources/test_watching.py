import threading
from pathlib import Path

from jp_review.project import Project
from jp_review.sources.watcher import watch_project


def test_note_save_is_not_reported_as_transcript_change(conversation):
    conversation.add({"note": "makes the journal"})
    stop_event = threading.Event()
    changes = watch_project(Project.from_directory(Path.cwd()), None, stop_event)
    assert next(changes).affects_all
    conversation.add({"note": "second"})
    threading.Timer(0.3, stop_event.set).start()
    batches = list(changes)
    assert any(change.has_changed(conversation.id) for change in batches)
    assert not any(change.transcript_ids for change in batches)
