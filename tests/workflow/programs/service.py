"""A WSGI application whose /stale reads freed memory."""

import ctypes
import os

NATIVE = ctypes.CDLL(os.environ["NATIVE"])


def application(request, start_response):
    total = NATIVE.sum(4, request["PATH_INFO"] == "/stale")
    start_response("200 OK", [])
    return [f"{total} from {os.getpid()}".encode()]
