"""Makes a server on this machine look far away: `proxy.py PORT SERVER_PORT SECONDS`.

All that a client sends arrives that much later, so each request takes that much longer however
many are under way. The first line of each request is printed.
"""

import asyncio
import contextlib
import re
import sys

REQUEST = re.compile(rb"([A-Z]+ \S+) HTTP/1\.1\r\n")


async def relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    line: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def take() -> None:
        with contextlib.suppress(ConnectionError):
            while chunk := await source.read(1 << 16):
                # A client waits for each answer, so a request begins a chunk.
                if request := REQUEST.match(chunk):
                    print(request[1].decode(), flush=True)
                line.put_nowait((loop.time() + delay, chunk))
        line.put_nowait((0, b""))

    async def give() -> None:
        with contextlib.closing(sink):
            while (item := await line.get())[1] and not sink.is_closing():
                due, chunk = item
                if due > loop.time():
                    await asyncio.sleep(due - loop.time())
                sink.write(chunk)

    await asyncio.gather(take(), give())


async def serve(port: int, server_port: int, delay: float) -> None:
    async def connect(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection("127.0.0.1", server_port)
        await asyncio.gather(relay(requests, server, delay), relay(replies, client, 0))

    await (await asyncio.start_server(connect, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
