"""A moto S3 server on the loopback interface that records every request."""

import logging
import os
import threading
import uuid
from contextlib import contextmanager
from unittest.mock import patch

import fsspec
from moto.server import create_backend_app
from werkzeug.serving import make_server


class RecordingS3:
    """WSGI app. Requests for which `should_reject(method, path)` is true get a 403.

    Those for which `should_lose_response` is true are executed, and then get a 500.
    """

    def __init__(self):
        self.requests, self.should_reject, self.should_lose_response = [], None, None
        self._app, self._lock = create_backend_app("s3"), threading.Lock()
        self.bucket = f"s3://test-{uuid.uuid4().hex}"

    def __call__(self, environ, start_response):
        request = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        with self._lock:  # moto's conditional writes are not atomic
            self.requests.append(request)
            if self.should_reject and self.should_reject(*request):
                environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
                start_response("403 Forbidden", [("Content-Length", "0")])
                return []
            if self.should_lose_response and self.should_lose_response(*request):
                list(self._app(environ, lambda *_: None))
                start_response("500 Internal Server Error", [("Content-Length", "0")])
                return []
            return list(self._app(environ, start_response))

    @property
    def fs(self):
        fs = fsspec.filesystem("s3")
        fs.invalidate_cache()
        return fs

    def make_unique_url(self):
        return f"{self.bucket}/{uuid.uuid4().hex}"


@contextmanager
def serve_app(app, host):
    """Serve a WSGI app on a free port of `host`, and yield its URL."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(host, 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://{host}:{server.port}"
    finally:
        server.shutdown()


@contextmanager
def start_s3_server():
    """Point this process and its children at a local S3 server, with dummy credentials."""
    s3 = RecordingS3()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    variables |= {
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    clear_client_cache = fsspec.get_filesystem_class("s3").clear_instance_cache
    try:
        with (
            serve_app(s3, "127.0.0.1") as url,
            patch.dict(os.environ, variables, clear=True, AWS_ENDPOINT_URL=url),
        ):
            clear_client_cache()
            s3.fs.call_s3("create_bucket", Bucket=s3.bucket.removeprefix("s3://"))
            yield s3
    finally:
        clear_client_cache()
