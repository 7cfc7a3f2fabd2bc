"""Lambda's side of the Runtime API: each copy of a function is a process that asks for invocations."""

import asyncio
import contextlib
import json
import os
import signal
import statistics
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import StreamReader, web

from rig import ACCOUNT, LOOPBACK, REGION
from rig.stack import FunctionSpec, Json

# About what START, END and REPORT add to the log for each invocation.
PLATFORM_LOG_BYTES = 260

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class InvocationError(Exception):
    pass


async def listen(
    handler: Handler, port: int = 0, *, ends_with_client: bool = False
) -> tuple[web.AppRunner, str]:
    application = web.Application(client_max_size=10 * 1024 * 1024)
    application.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(
        application, access_log=None, shutdown_timeout=0.1, handler_cancellation=ends_with_client
    )
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, port).start()
    return runner, f"http://{LOOPBACK}:{runner.addresses[0][1]}"


@dataclass
class Observations:
    usage: Counter[str]
    logs: list[Json] = field(default_factory=list)
    # For each function, in megabytes.
    peak_memory: dict[str, float] = field(default_factory=dict)


class Copy:
    """One execution environment. It is frozen between invocations, as Lambda's are."""

    def __init__(self, function: "Function") -> None:
        self.function = function
        self.events: asyncio.Queue[tuple[Json, float]] = asyncio.Queue()
        self.answers: asyncio.Queue[StreamReader | InvocationError] = asyncio.Queue()
        self.answer_was_read = asyncio.Event()
        self.is_waiting = asyncio.Event()
        self.cpu_ns = 0
        self.is_stopped = False

    async def start(self) -> float:
        """Returns the milliseconds until it asked for its first invocation."""
        self.server, url = await listen(self.handle, ends_with_client=True)
        environment = self.function.environment | {"AWS_LAMBDA_RUNTIME_API": url.removeprefix("http://")}
        started, pipe = time.monotonic(), asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(
            self.function.binary,
            env=environment,
            stdout=pipe,
            stderr=asyncio.subprocess.STDOUT,
            limit=1 << 22,
            start_new_session=True,
        )
        self.reading = asyncio.create_task(self.read_log())
        await self.is_waiting.wait()
        return (time.monotonic() - started) * 1_000

    async def read_log(self) -> None:
        assert self.process.stdout
        async for raw in self.process.stdout:
            self.function.seen.usage["log_bytes"] += len(raw)
            line = json.loads(raw) if raw.startswith(b"{") else raw.decode()
            self.function.seen.logs.append({"function": self.function.spec.name, "line": line})
        self.answers.put_nowait(InvocationError("the process ended"))
        self.is_waiting.set()

    async def handle(self, request: web.Request) -> web.Response:
        if request.path.endswith("/next"):
            self.is_waiting.set()
            event, deadline = await self.events.get()
            headers = {
                "Lambda-Runtime-Aws-Request-Id": str(uuid.uuid4()),
                "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1_000)),
                "Lambda-Runtime-Invoked-Function-Arn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:rig",
            }
            return web.json_response(event, headers=headers)
        if request.path.endswith("/error"):
            self.answers.put_nowait(InvocationError(await request.text()))
        else:
            self.answers.put_nowait(request.content)
            await self.answer_was_read.wait()
        return web.Response(status=202)

    def send(self, number: signal.Signals) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def measure(self) -> None:
        name, seen = self.function.spec.name, self.function.seen
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            megabytes = int(status.split("VmHWM:")[1].split()[0]) / 1_024
            seen.peak_memory[name] = max(megabytes, seen.peak_memory.get(name, 0))
            cpu_ns = int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0])
            seen.usage["cpu_microseconds"] += (cpu_ns - self.cpu_ns) // 1_000
            self.cpu_ns = cpu_ns

    async def stop(self) -> None:
        self.send(signal.SIGKILL)
        await self.process.wait()
        # The rig's own ending may stop a copy whose invocation is about to.
        if not self.is_stopped:
            self.is_stopped = True
            await self.server.cleanup()


class Function:
    def __init__(self, spec: FunctionSpec, binaries: Path, endpoint: str, seen: Observations) -> None:
        self.spec, self.seen, self.binary = spec, seen, binaries / spec.binary
        self.idle: list[Copy] = []
        self.busy: set[Copy] = set()
        self.environment = spec.environment | {
            # The template's `production` refuses loopback, where the receivers are.
            "BELLHOOK_ENV": "development",
            "AWS_ENDPOINT_URL": endpoint,
            # The proxy tells the functions apart by their keys.
            "AWS_ACCESS_KEY_ID": spec.name,
            "AWS_SECRET_ACCESS_KEY": "rig",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": REGION,
            "AWS_LAMBDA_FUNCTION_NAME": spec.name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(spec.properties["MemorySize"]),
        }

    @contextlib.asynccontextmanager
    async def invoking(self, event: Json) -> AsyncIterator[StreamReader]:
        """Yields the response as it comes."""
        copy, timeout = self.idle.pop() if self.idle else Copy(self), self.spec.properties["Timeout"]
        if not copy.is_waiting.is_set():
            await copy.start()
        self.busy.add(copy)
        self.seen.usage.update(invocations=1, log_bytes=PLATFORM_LOG_BYTES)
        copy.is_waiting.clear()
        copy.answer_was_read.clear()
        copy.send(signal.SIGCONT)
        copy.events.put_nowait((event, time.time() + timeout))
        try:
            async with asyncio.timeout(timeout):
                answer = await copy.answers.get()
                if isinstance(answer, InvocationError):
                    raise answer
                yield answer
                copy.answer_was_read.set()
                await copy.is_waiting.wait()
        except BaseException:
            await copy.stop()
            raise
        else:
            copy.measure()
            copy.send(signal.SIGSTOP)
            self.idle.append(copy)
        finally:
            self.busy.discard(copy)

    async def invoke(self, event: Json) -> Json:
        async with self.invoking(event) as answer:
            return json.loads(await answer.read())

    async def time_start(self) -> float:
        """The median of five cold starts, in milliseconds."""
        times = []
        for _ in range(5):
            copy = Copy(self)
            times.append(await copy.start())
            assert copy.answers.empty(), f"{self.spec.name} did not start"
            await copy.stop()
        return statistics.median(times)

    def time_out(self) -> None:
        """Ends the running invocations as their timeout would."""
        for copy in self.busy:
            copy.send(signal.SIGKILL)

    async def stop(self) -> None:
        await asyncio.gather(*(copy.stop() for copy in [*self.idle, *self.busy]))
