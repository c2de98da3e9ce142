"""A program that knows nothing of gangway, and moves GPU memory with plain UCP or with NIXL.

Each line of its input is a method of the class that its argument names, and that method's
arguments, in JSON. It answers each with a line that starts with "= ".
"""

import contextlib
import ctypes
import hashlib
import json
import os
import random
import select
import socket
import struct
import sys
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

BYTES = 6 << 20
IN_PROGRESS = 1


def first_bytes(seed):
    return bytearray(random.Random(seed).randbytes(BYTES))


def words(*values):
    """A structure of UCP's whose first members are these, and whose others are zero."""
    return (c_uint64 * 64)(*values)


class Program:
    def __init__(self, seed):
        self.cuda = ctypes.CDLL("libcuda.so.1")
        context, self.memory = c_void_p(), c_void_p()
        assert self.cuda.cuInit(0) == 0
        assert self.cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert self.cuda.cuCtxSetCurrent(context) == 0
        assert self.cuda.cuMemAlloc_v2(byref(self.memory), c_size_t(BYTES)) == 0
        self.address = self.memory.value
        self.copy(self.memory, bytes(first_bytes(seed)))

    def copy(self, target, source):
        assert self.cuda.cuMemcpyAsync(target, source, c_size_t(BYTES), None) == 0
        assert self.cuda.cuStreamSynchronize(None) == 0

    def digest(self):
        held = ctypes.create_string_buffer(BYTES)
        self.copy(held, self.memory)
        return hashlib.sha256(held).hexdigest()

    def pid(self):
        return os.getpid()

    def tcp_bytes(self):
        """Sent and received on the connections that are open."""
        total = 0
        for descriptor in list(Path("/proc/self/fd").iterdir()):
            with (
                contextlib.suppress(OSError),
                socket.fromfd(
                    int(descriptor.name), socket.AF_INET, socket.SOCK_STREAM
                ) as connection,
            ):
                info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136)
                total += sum(struct.unpack_from("QQ", info, 120))
        return total

    def repeat(self, *transfer):
        """Says when one has succeeded, and goes on until one fails."""
        assert self.transfer(*transfer) == "done"
        answer("running")
        while (outcome := self.transfer(*transfer)) == "done":
            pass
        return outcome

    def progress(self):
        pass


class Ucp(Program):
    def __init__(self, seed):
        super().__init__(seed)
        ctypes.CDLL(os.environ.get("LIBUCP", "libucp.so.0"), ctypes.RTLD_GLOBAL)
        self.ucp = ctypes.CDLL(None)  # Finds functions as a linked program would.
        self.context, self.worker, self.region, config = (c_void_p() for _ in range(4))
        self.call("config_read", None, None, byref(config))
        tag_and_rma = 3
        self.call("init_version", 1, 13, words(1, tag_and_rma), config, byref(self.context))
        self.call("worker_create", self.context, words(), byref(self.worker))
        self.call("mem_map", self.context, words(3, self.address, BYTES), byref(self.region))
        self.on_error = ctypes.CFUNCTYPE(None)(lambda: None)

    def call(self, name, *arguments):
        function = getattr(self.ucp, f"ucp_{name}")
        function.restype = ctypes.c_int8
        status = function(*arguments)
        assert status == 0, f"ucp_{name}: {status}"

    def version(self):
        self.ucp.ucp_get_version_string.restype = ctypes.c_char_p
        return self.ucp.ucp_get_version_string().decode()

    def packed_by(self, name, *arguments):
        start, length = c_void_p(), c_size_t()
        self.call(name, *arguments, byref(start), byref(length))
        return ctypes.string_at(start, length.value).hex()

    def offer(self):
        worker = self.packed_by("worker_get_address", self.worker)
        return [worker, self.packed_by("rkey_pack", self.context, self.region), self.address]

    def meet(self, worker, key, address):
        self.peer, self.key, self.remote = c_void_p(), c_void_p(), address
        where = ctypes.create_string_buffer(bytes.fromhex(worker))
        handles_errors = int(os.environ.get("ERROR_MODE", 1))
        parameters = words(
            7, ctypes.addressof(where), handles_errors, ctypes.cast(self.on_error, c_void_p).value
        )
        self.call("ep_create", self.worker, parameters, byref(self.peer))
        self.call("ep_rkey_unpack", self.peer, bytes.fromhex(key), byref(self.key))

    def withdraw(self):
        self.call("mem_unmap", self.context, self.region)

    def start(self, name, handle, *numbers):
        function = getattr(self.ucp, f"ucp_{name}_nbx")
        function.restype = ctypes.c_int64
        return function(handle, *map(c_uint64, numbers), words())

    def finish(self, requests):
        self.ucp.ucp_request_check_status.restype = ctypes.c_int8
        worst = 0
        for request in requests:
            status = request
            if request > 0:
                while (
                    status := self.ucp.ucp_request_check_status(c_void_p(request))
                ) == IN_PROGRESS:
                    if not self.progress():
                        os.sched_yield()
                self.ucp.ucp_request_free(c_void_p(request))
            worst = min(worst, status)
        return "failed" if worst else "done"

    def transfer(self, operation, ranges):
        name = {"READ": "get", "WRITE": "put"}[operation]
        requests = [
            self.start(name, self.peer, self.address + own, size, self.remote + far, self.key.value)
            for own, far, size in ranges
        ]
        return self.finish([*requests, self.start("ep_flush", self.peer)])

    def send(self, offset, size):
        return self.finish([self.start("tag_send", self.peer, self.address + offset, size, 1)])

    def receive(self, offset, size):
        return self.finish([self.start("tag_recv", self.worker, self.address + offset, size, 1, 1)])

    def progress(self):
        return self.ucp.ucp_worker_progress(self.worker)


class Nixl(Program):
    def __init__(self, seed):
        super().__init__(seed)
        from nixl import nixl_agent, nixl_agent_config

        threads = int(os.environ.get("THREADS", 0))
        self.agent = nixl_agent(f"agent {seed}", nixl_agent_config(num_threads=threads))
        self.region = self.agent.register_memory([(self.address, BYTES, 0, "")], "VRAM")

    def offer(self):
        return [self.agent.get_agent_metadata().hex(), self.address]

    def meet(self, metadata, address):
        self.peer, self.remote = self.agent.add_remote_agent(bytes.fromhex(metadata)), address

    def withdraw(self):
        self.agent.deregister_memory(self.region)

    def transfer(self, operation, ranges):
        here = [(self.address + own, size, 0) for own, _, size in ranges]
        there = [(self.remote + far, size, 0) for _, far, size in ranges]
        lists = [self.agent.get_xfer_descs(side, "VRAM") for side in (here, there)]
        handle = self.agent.initialize_xfer(operation, *lists, self.peer)
        state = self.agent.transfer(handle)
        while state == "PROC":
            time.sleep(0.001)
            state = self.agent.check_xfer_state(handle)
        handle.release()
        return "done" if state == "DONE" else "failed"


def answer(value):
    os.write(1, f"\n= {json.dumps(value)}\n".encode())


def main(kind, seed):
    program = {"ucp": Ucp, "nixl": Nixl}[kind](int(seed))
    while True:
        while not select.select([sys.stdin], [], [], 0 if program.progress() else 0.002)[0]:
            pass
        if not (line := sys.stdin.readline()):
            return
        method, *arguments = json.loads(line)
        try:
            answer(getattr(program, method)(*arguments))
        except Exception as error:
            print(repr(error), file=sys.stderr, flush=True)
            answer("failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
