"""Runs proxy.py on loopback, and has it take every host's name for this machine. Usage: forward_proxy.py PORT."""

import ctypes
import os
import signal
import sys

import proxy
from proxy.http.proxy import HttpProxyBasePlugin

PR_SET_PDEATHSIG = 1


class OnLoopback(HttpProxyBasePlugin):
    def resolve_dns(self, host, port):
        print(host, flush=True)
        return "127.0.0.1", None


if __name__ == "__main__":
    # Its worker is a process of its own, which must end when a test kills this one.
    os.register_at_fork(after_in_child=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL)))
    flags = ["--threaded", "--num-acceptors=1", "--hostname=127.0.0.1", f"--port={sys.argv[1]}", "--basic-auth=u:word"]
    with proxy.Proxy(flags, plugins=[OnLoopback]):
        proxy.sleep_loop()
