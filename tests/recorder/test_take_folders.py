"""The recorder removes only what it wrote."""

import pytest

from recorder.save_queue import SaveQueue
from tests.support.datasets import decode, label, read_rows, video_of


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def put(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return sorted(paths)


def test_a_users_folders_in_takes_survive_whatever_their_names(bench, caplog):
    takes = bench.raw.parent / "takes"
    own = put(
        takes / "best/clip.mp4",
        takes / "20250101T000000000000/journal.msgpack",
        takes / "20250102T000000000000/take.json",
    )
    with bench.recording():
        bench.take()
    assert files_in(takes) == own
    assert "20250101T000000000000 has no take.json" in caplog.text


@pytest.mark.parametrize("ending", ["stop", "cancel"])
def test_a_users_files_in_a_takes_own_folder_survive(bench, ending):
    takes = bench.raw.parent / "takes"
    with bench.recording() as recorder:
        bench.play(1)
        folder = takes / recorder.start()["id"]
        own = put(folder / "notes.txt", folder / "camera-cam_high/mine.mp4")
        bench.play(12)
        getattr(recorder, ending)()
    with bench.recording() as recorder:
        assert recorder.status()["takes"] == []
        bench.take()
    assert files_in(takes) == own


def test_an_empty_dataset_folder_that_the_user_made_survives_a_cancel(bench):
    bench.raw.parent.mkdir(parents=True)
    with bench.recording() as recorder:
        bench.play(1)
        recorder.start()
        recorder.cancel()
        recorder.start()
        recorder.stop()
    assert list(bench.raw.parent.iterdir()) == []


def test_a_removal_that_was_cut_short_is_finished_at_the_next_start(bench):
    folder = bench.raw.parent / "takes/20250101T000000000000"
    put(folder / "discarded.json", folder / "journal.msgpack", folder / "camera-top/00000003.raw")
    with bench.recording():
        assert not folder.parent.exists()


def test_a_take_that_was_cut_at_a_dying_camera_is_recovered_whole_and_red(bench, monkeypatch):
    def cut_it_and_save_nothing(_, ticket):
        for encoder in ticket.encoders.values():
            encoder.join()

    with monkeypatch.context() as patch, bench.recording():
        patch.setattr("recorder.timeline.END_GRACE_FRAMES", 30)
        patch.setattr(SaveQueue, "add", cut_it_and_save_nothing)
        assert (
            bench.take(55, lambda message, n: n >= 30 and message["images"].pop("cam_high"))["frames"] == 30
        )
    with bench.recording():
        pass
    assert [row["quality"] for row in read_rows(bench.raw / "meta/episodes.jsonl")] == ["red"]
    video = decode(video_of(bench.raw, 0, "observation.images.cam_left_wrist"))
    assert [label(frame)[2] for _, frame in video] == list(range(1, 56))
