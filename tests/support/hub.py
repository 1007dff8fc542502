"""A stand-in for the Hugging Face Hub, written from huggingface_hub's source. It speaks LFS, not Xet."""

import base64
import hashlib
import json
import socket
from dataclasses import dataclass, field
from uuid import uuid4

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from eva_pipeline.base.web import serving
from tests.support.datasets import snapshot

TOKEN = "hf_madeUpTokenForLoopbackOnly"
SIGNATURE = "made-up-signature"
LARGE = (".mp4", ".parquet")
PAGE = 7


class Refusal(Exception):
    def __init__(self, status, message, code="", headers=None):
        self.response = JSONResponse({"error": message}, status, {"X-Error-Code": code} | (headers or {}))


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)
    """The files of each, the oldest first."""
    tags: dict = field(default_factory=dict)

    def commit(self, files):
        self.commits[uuid4().hex + "0" * 8] = files
        return self.resolve("main")

    def resolve(self, revision):
        commit = list(self.commits)[-1] if revision == "main" else self.tags.get(revision, revision)
        if commit not in self.commits:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        return commit

    def files(self, revision="main"):
        return self.commits[self.resolve(revision)]


class Hub:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.repositories, self.large_files, self.steps, self.large_bytes = {}, {}, [], 0
        self.downloads = []
        self.before, self.after = {}, {}
        """What to call around a step, by its name. It may raise a Refusal."""

    def section(self, **changes):
        values = {"repo_id": "lab/{dataset}_{format}"} | changes
        return "\n".join(
            ["[collection.storage.hub]", *(f"{k} = {json.dumps(v)}" for k, v in values.items()), ""]
        )

    def config(self, **changes):
        (self.folder / "hub.toml").write_text(self.section(**changes))
        return self.folder / "hub.toml"

    def add(self, repo_id, files=None, private=True):
        repository = self.repositories[repo_id] = Repository(private)
        repository.commit({".gitattributes": b"*.mp4 filter=lfs\n"} | (files or {}))
        return repository

    def publish(self, repo_id, folder):
        files = {file: (folder / file).read_bytes() for file in snapshot(folder)}
        return self.add(repo_id, files)

    def app(self):
        api = "/api/datasets/{owner}/{name}"
        steps = [
            ("POST", "/api/repos/create", self.create),
            ("POST", "/api/validate-yaml", self.validate),
            ("GET", api, self.info),
            ("GET", api + "/revision/{revision}", self.info),
            ("GET", api + "/tree/{revision}", self.tree),
            ("POST", api + "/preupload/{revision}", self.preupload),
            ("POST", "/datasets/{owner}/{name}.git/info/lfs/objects/batch", self.batch),
            ("PUT", "/storage/{oid}", self.store),
            ("POST", api + "/commit/{revision}", self.commit),
            ("POST", api + "/tag/{revision}", self.tag),
            ("DELETE", api + "/tag/{revision}", self.untag),
            ("GET", "/datasets/{owner}/{name}/resolve/{revision}/{path:path}", self.download),
        ]
        return Starlette(
            routes=[Route(path, self._served(step), methods=[verb]) for verb, path, step in steps]
        )

    def create(self, request, body):
        asked = json.loads(body)
        repo_id = f"{asked['organization']}/{asked['name']}"
        assert asked["type"] == "dataset" and repo_id not in self.repositories
        self.add(repo_id, private=asked.get("visibility") == "private")
        return {"url": f"{self.url}/datasets/{repo_id}"}

    def validate(self, request, body):
        return {"warnings": [], "errors": []}

    def info(self, request, body):
        repository = self._repository(request)
        commit = repository.resolve(request.path_params.get("revision", "main"))
        return {"id": _repo_id(request), "private": repository.private, "sha": commit}

    def tree(self, request, body):
        files = self._repository(request).files(request.path_params["revision"])
        entries = [{"type": "directory", "path": "meta", "oid": "0" * 40}]
        for path, content in files.items():
            entry = {"type": "file", "path": path, "size": len(content), "oid": _git_hash(content)}
            if _is_large(path):
                entry |= {
                    "oid": "0" * 40,
                    "lfs": {"oid": _sha256(content), "size": len(content), "pointerSize": 1},
                }
            entries.append(entry)
        start = int(request.query_params.get("cursor", 0))
        link = {"Link": f'<{request.url.include_query_params(cursor=start + PAGE)}>; rel="next"'}
        return JSONResponse(entries[start : start + PAGE], headers=link if entries[start + PAGE :] else {})

    def preupload(self, request, body):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = [(path, "lfs" if _is_large(path) else "regular") for path in paths]
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes]}

    def batch(self, request, body):
        objects = json.loads(body)["objects"]
        for each in objects:
            if each["oid"] not in self.large_files:
                href = f"{self.url}/storage/{each['oid']}?X-Amz-Signature={SIGNATURE}"
                each["actions"] = {"upload": {"href": href}}
        return {"transfer": "basic", "objects": objects}

    def store(self, request, body):
        if _sha256(body) != request.path_params["oid"]:
            raise Refusal(400, "Checksum mismatch")
        self.large_files[_sha256(body)] = body
        self.large_bytes += len(body)
        return {}

    def commit(self, request, body):
        repository = self._repository(request)
        (_, header), *changes = ((line["key"], line["value"]) for line in map(json.loads, body.splitlines()))
        if header.get("parentCommit", repository.resolve("main")) != repository.resolve("main"):
            raise Refusal(412, "A commit has happened since. Please refresh and try again.")
        files = dict(repository.files())
        for kind, value in changes:
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind == "lfsFile":
                files[value["path"]] = self.large_files[value["oid"]]
            else:
                files[value["path"]] = base64.b64decode(value["content"])
        commit = repository.commit(files)
        return {"commitOid": commit, "commitUrl": f"{self.url}/datasets/{_repo_id(request)}/commit/{commit}"}

    def tag(self, request, body):
        repository, tag = self._repository(request), json.loads(body)["tag"]
        if tag in repository.tags:
            raise Refusal(409, "Tag reference exists already")
        repository.tags[tag] = repository.resolve(request.path_params["revision"])
        return {}

    def untag(self, request, body):
        repository, tag = self._repository(request), request.path_params["revision"]
        repository.resolve(tag)
        del repository.tags[tag]
        return {}

    def download(self, request, body):
        repository = self._repository(request)
        commit = repository.resolve(request.path_params["revision"])
        content = repository.files(commit).get(request.path_params["path"])
        if content is None:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        self.downloads += [request.path_params["path"]] * (request.method == "GET")
        return Response(content, headers={"X-Repo-Commit": commit, "ETag": f'"{_sha256(content)}"'})

    def _repository(self, request):
        if _repo_id(request) not in self.repositories:
            raise Refusal(404, "Repository not found", "RepoNotFound")
        return self.repositories[_repo_id(request)]

    def _served(self, step):
        async def serve(request):
            name, body, given = step.__name__, await request.body(), request.headers.get("Authorization")
            try:
                if name != "store" and given != f"Bearer {TOKEN}":
                    raise Refusal(403, f"Not allowed for {given}")
                self.before.get(name, lambda: None)()
                answer = step(request, body)
                self.steps.append(name)
                self.after.get(name, lambda: None)()
            except Refusal as refusal:
                return refusal.response
            return answer if isinstance(answer, Response) else JSONResponse(answer)

        return serve


def _repo_id(request):
    return "{owner}/{name}".format(**request.path_params)


def _is_large(path):
    return path.endswith(LARGE)


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def _git_hash(content):
    from huggingface_hub.utils.sha import git_hash

    return git_hash(content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The library reads its variables once, so its constants are set too."""
    from huggingface_hub import constants

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        started = Hub(tmp_path, f"http://127.0.0.1:{listener.getsockname()[1]}")
        variables = {"HF_ENDPOINT": started.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path / "hf")}
        for name, value in (variables | {"no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        switches = {"HF_HUB_DISABLE_XET": True, "HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_OFFLINE": False}
        for name, is_on in switches.items():
            monkeypatch.setenv(name, str(int(is_on)))
            monkeypatch.setattr(constants, name, is_on)
        monkeypatch.setattr(constants, "ENDPOINT", started.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "hf/token"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf/hub"))
        template = started.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        with serving(started.app(), listener):
            yield started
