"""A minimal MCP client over real standard input and output."""

import itertools
import json
import queue
import subprocess
import sys
import threading

KLODMEM = [sys.executable, "-m", "klodmem"]


class Client:
    """Starts a server, and talks to it."""

    def __init__(self, command=KLODMEM, *, handshake=True, **options):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
        )
        self._lines = queue.Queue()
        self._ids = itertools.count(1)
        threading.Thread(target=self._read, daemon=True).start()
        if handshake:
            self.handshake()

    def _read(self):
        """Queue the server's lines, so that waiting for one can time out."""
        with self.process.stdout:
            for line in self.process.stdout:
                self._lines.put(line)
        self._lines.put(b"")

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        line = self._lines.get(timeout=120)
        assert line, "the server closed its output"
        return json.loads(line)  # fails if anything but the protocol reaches standard output

    def exchange(self, method, **params):
        """Send a request, and return the whole response, which may be an error."""
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        reply = self.receive()
        assert reply.get("id") == number, reply
        return reply

    def request(self, method, **params):
        """Send a request that must succeed, and return its result."""
        reply = self.exchange(method, **params)
        assert "result" in reply, reply
        return reply["result"]

    def handshake(self):
        about = {"name": "test", "version": "1"}
        self.info = self.request(
            "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about
        )
        self.send(method="notifications/initialized")

    def call(self, tool, arguments, call_id=None):
        """Call a tool. Claude Code sends the id under which its transcript has the call."""
        meta = {"_meta": {"claudecode/toolUseId": call_id}} if call_id else {}
        return self.request("tools/call", name=tool, arguments=arguments, **meta)

    def _text(self, tool, query, call_id, arguments):
        """Return the text of a call that must succeed."""
        if query is not None:
            arguments["query"] = query
        result = self.call(tool, arguments, call_id)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def history(self, query=None, call_id=None, **arguments):
        return self._text("search_history", query, call_id, arguments)

    def memory(self, query=None, **arguments):
        return self._text("search_memory", query, None, arguments)

    def error(self, tool, **arguments):
        """Return the text of a call that must fail."""
        result = self.call(tool, arguments)
        assert result.get("isError"), result
        return result["content"][0]["text"]

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
