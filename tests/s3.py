"""A moto server on loopback. A test module imports `s3_bucket` to use it as a fixture."""

import atexit
import functools
import os
import secrets
import subprocess
import sys

import pytest

ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy-secret-key"

# S3 checks If-None-Match and writes in one step. moto does that only with one request at a time.
_SERVER = """
import logging, os, sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.ERROR)
moto, turn = DomainDispatcherApplication(lambda _: create_backend_app("s3")), threading.Lock()

def one_at_a_time(environ, start_response):
    with turn:
        return list(moto(environ, start_response))

server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
sys.stdin.read()  # Ends with the tests, even if they are killed.
os._exit(0)
"""


@functools.cache
def endpoint():
    """One server for the whole run, since fsspec keeps its connections."""
    server = subprocess.Popen(
        [sys.executable, "-c", _SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(server.communicate)
    return f"http://127.0.0.1:{int(server.stdout.readline())}"


def s3():
    """The file system behind `s3_bucket`, for a test to put and inspect objects."""
    import s3fs

    return s3fs.S3FileSystem(endpoint_url=endpoint(), use_listings_cache=False)


@pytest.fixture
def s3_bucket(monkeypatch):
    """The s3:// URL of an empty bucket. Processes started during the test reach it too."""
    pytest.importorskip("moto")
    pytest.importorskip("s3fs")
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    environment = {
        "AWS_ENDPOINT_URL": endpoint(),
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    bucket = f"test-{secrets.token_hex(6)}"
    s3().mkdir(bucket)
    return f"s3://{bucket}"
