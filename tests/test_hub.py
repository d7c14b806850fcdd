"""Getting a model, from a stand-in for the Hub on loopback."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "c0" * 20
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = json.dumps({"weight_map": {"a": SHARDS[0], "b": SHARDS[1]}})
NEEDED = {"config.json": "{}", "tokenizer.json": "[]", "model.safetensors.index.json": INDEX} | {s: s for s in SHARDS}
FILES = NEEDED | {name: name for name in ("consolidated.safetensors", "original/model.safetensors", "params.json")}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, status, headers = self.path.partition("?")[0], 200, {"X-Repo-Commit": COMMIT}
        entries = [
            {"type": "file", "path": n, "size": len(t), "oid": sha1(t.encode()).hexdigest()} for n, t in FILES.items()
        ]
        if "/org/gated/" in path:
            body, status, headers = "", 401, {"X-Error-Code": "GatedRepo"}
        elif "/org/misspelt/" in path:
            body, status, headers = "", 401, {"X-Error-Code": "RepoNotFound"}
        elif "/resolve/" in path:
            body = FILES[path.split("/", 5)[5]]
            headers["ETag"] = sha1(body.encode()).hexdigest()
        elif "/tree/" in path:
            body = json.dumps(entries)
        else:
            body = json.dumps({"id": "org/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]})
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.fixture
def python(tmp_path):
    """Runs code in a new process, since the Hub's client reads its address only once."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        env |= {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}

        def run(code, **more):
            code = f"from cosmo.host.hub import model_folder; import huggingface_hub as hub; {code}"
            done = subprocess.run([sys.executable, "-c", code], env=env | more, capture_output=True, text=True)
            return (done.stderr if done.returncode else done.stdout).splitlines()[-1]

        yield run
        server.shutdown()


def test_only_one_copy_of_the_weights_is_downloaded(python):
    found = python("print(*(p.name for p in model_folder('org/model').rglob('*.safetensors')))")
    assert sorted(found.split()) == SHARDS


def test_a_sharded_model_that_transformers_cached_works_offline(python, tmp_path):
    python(f"print(hub.snapshot_download('org/model', allow_patterns={list(NEEDED)}))")
    assert python("print(model_folder('org/model').name)", HF_HUB_OFFLINE="1") == COMMIT
    next(tmp_path.glob(f"hub/*/snapshots/*/{SHARDS[1]}")).unlink()
    assert "cannot be reached" in python("model_folder('org/model')", HF_HUB_OFFLINE="1")


def test_a_gated_model_is_told_from_a_misspelt_one(python):
    assert "is gated" in python("model_folder('org/gated')")
    assert "no such model" in python("model_folder('org/misspelt')")
