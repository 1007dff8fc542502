import pytest

from eva_pipeline import EvaError
from eva_pipeline.settings import find_raw, load_settings

SFTP = '[collection.storage.sftp]\nhost = "cluster"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[pipeline]\nauto_uplaod = true",
            "pipeline: there is no key 'auto_uplaod'. Did you mean auto_upload?",
        ),
        ("[colection]", "Did you mean collection?"),
        ('[pipeline]\nformats = ["zip"]', "'zip' is not a format"),
        ('[transport]\narm_teleop = "no"', "transport.arm_teleop"),
        ('[collection.tasks]\n"../x" = ["go"]', "cannot name a dataset"),
        ("[pipeline]\nformats = [", "not valid TOML"),
        (SFTP + 'remote_dir = "data"', "absolute"),
        (SFTP + 'remote_dir = "/data/../etc"', r"must not contain \.\."),
        (SFTP + 'remote_dir = "/data\\n"', "control characters"),
        (SFTP + 'remote_dir = "/data"\nremote_name = "a/{dataset}"', "one folder's name"),
        (SFTP + 'remote_dir = "/data"\nremote_name = "{dataset.__class__}"', "may only use"),
        (SFTP + 'remote_dir = "/data"\npassword = "hunter2"', "no key 'password'"),
        ('[collection.storage.sftp]\nhost = "me@cluster:22"\nremote_dir = "/data"', "their own keys"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, cause):
    (tmp_path / "eva.toml").write_text(text)
    with pytest.raises(EvaError, match=cause) as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (
        '\ufeff\r\n[collection.tasks]\r\n"杯子" = ["a\u2028b"]\r\n\r\n'
        + SFTP
        + 'remote_dir = "/data//robots/"'
    )
    (tmp_path / "eva.toml").write_bytes(text.encode())
    collection = load_settings().collection
    assert (collection.tasks["杯子"][0].prompt, collection.storage.sftp.remote_dir) == (
        "a\u2028b",
        "/data/robots",
    )


def test_paths_start_at_the_files_folder(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/left.toml").write_text('[collection.storage]\nlog_dir = ""')
    (tmp_path / "lab/right.toml").write_text('[collection.storage]\nlog_dir = "logs"')
    monkeypatch.setenv("EVA_CONFIG", "lab/left.toml")
    assert load_settings().log_dir == tmp_path / "lab/work_dirs/left"
    assert load_settings("lab/right.toml").log_dir == tmp_path / "lab/logs"


def test_a_path_needs_no_settings_and_a_name_does(tmp_path, raw):
    (tmp_path / "eva.toml").write_text("broken")
    assert find_raw(str(raw)) == find_raw("data/cups") == raw
    (tmp_path / "eva.toml").write_text('[collection.storage]\nlog_dir = "data"')
    assert find_raw("cups") == raw
    with pytest.raises(EvaError, match="there: cups"):
        find_raw("cusp")
