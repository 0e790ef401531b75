"""Step in at a chosen one of the system calls by which a local directory is changed."""

import builtins
import contextlib
import errno
import io
import os
import signal
import threading
from unittest import mock


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def io_error():
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Fault:
    """As a context manager, calls `action` just before the change numbered `at`, from 0."""

    def __init__(self, root, at=None, action=None):
        self.calls = []
        self._root, self._at, self._action = str(root), at, action
        self._lock = threading.RLock()
        self._is_acting = False

    def __enter__(self):
        self._patches = contextlib.ExitStack()
        for name in ("mkdir", "link", "replace", "unlink", "rmdir", "fsync"):
            watched = self._watched(name, getattr(os, name))
            self._patches.enter_context(mock.patch.object(os, name, watched))
        self._patches.enter_context(mock.patch.object(builtins, "open", self._opener(open)))
        return self

    def __exit__(self, *_):
        self._patches.close()

    def reach(self, call):
        if self._is_acting:
            return
        with self._lock:
            number = len(self.calls)
            self.calls.append(call)
        # A full disk stays full, though it still lets files be deleted.
        if self._action is disk_full:
            if number >= self._at and call not in ("unlink", "rmdir"):
                disk_full()
        elif number == self._at:
            self._is_acting = True
            try:
                self._action()
            finally:
                self._is_acting = False

    def _watched(self, name, real):
        def call(target, *arguments, **options):
            is_ours = name == "fsync" or str(target).startswith(self._root)
            is_idle = name == "mkdir" and os.path.isdir(target)
            if is_ours and not is_idle:
                self.reach(name)
            return real(target, *arguments, **options)

        return call

    def _opener(self, real):
        def open_file(path, mode="r", *arguments, **options):
            if mode not in ("wb", "xb") or not str(path).startswith(self._root):
                return real(path, mode, *arguments, **options)
            self.reach("open")
            return _TornFile(io.FileIO(path, mode), self)

        return open_file


class _TornFile(io.BufferedWriter):
    """Its first write can be stopped half way."""

    def __init__(self, raw, fault):
        super().__init__(raw)
        self._fault = fault

    def write(self, data):
        if self.tell() or not len(data):
            return super().write(data)
        data = bytes(data)
        super().write(data[: len(data) // 2])
        self.flush()
        self._fault.reach("write")
        super().write(data[len(data) // 2 :])
        return len(data)
