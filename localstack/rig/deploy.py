"""Creates the stack on LocalStack, and connects each function to its triggers and to the proxy."""

import asyncio
import contextlib
import functools
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Coroutine
from pathlib import Path

from aiohttp import ClientSession, TCPConnector

from rig import REGION, destinations, emulators, triggers
from rig.control import Control
from rig.faults import Faults
from rig.program import ROOT
from rig.proxy import Proxy
from rig.queues import EventSourceMapping
from rig.runtime import Function, Observations
from rig.server import Handler, listen
from rig.sqs import Sqs
from rig.stack import FunctionSpec, Stack, client

TEMPLATE = ROOT / "template.yaml"

# These parameters of template.yaml switch on the optional channels.
CHANNEL_PARAMETERS = {
    "EmailFrom": "hooks@example.com",
    "SmsEnabled": "true",
    "SqsQueueArns": destinations.QUEUE_ARN,
    "EventBusArns": f"{destinations.BUS_ARN},{destinations.MISSING_BUS_ARN}",
}
TEST_TIMER_SECONDS = 3


class Deployment:
    """A running stack. `deploy` makes one."""

    api_url: str
    admin_key: str
    proxy_url: str
    control: Control
    control_url: str

    def __init__(
        self, cleanup: contextlib.AsyncExitStack, stack: Stack, proxy: Proxy, timer_seconds: float | None
    ) -> None:
        self.cleanup = cleanup
        self.stack = stack
        self.proxy = proxy
        # If this is set, every timer has this interval in place of its own.
        self.timer_seconds = timer_seconds
        self.observations = Observations()
        self.functions: dict[str, Function] = {}
        self.mappings: dict[EventSourceMapping, asyncio.Task[None]] = {}
        self.timers: defaultdict[str, list[asyncio.Task[None]]] = defaultdict(list)

    async def serve(self, handler: Handler, port: int = 0) -> str:
        runner, url = await listen(handler, port)
        self.cleanup.push_async_callback(runner.cleanup)
        return url

    async def serve_streams(self, stack: Stack) -> None:
        """Serves the stream function's endpoints, and gives their URLs to the template."""
        function = self.function("Stream")
        stream_url = await self.serve(functools.partial(triggers.function_url, function))
        stack.values["StreamFunctionUrl.FunctionUrl"] = f"{stream_url}/"
        for key, api in stack.resources("AWS::Serverless::Api").items():
            stage = api["Properties"]["StageName"]
            stack.values |= {key: key, f"{key}.Stage": stage}
            url = await self.serve(functools.partial(triggers.rest_api, function, stage))
            stack.local_origins[f"https://{key}.execute-api.{REGION}.amazonaws.com"] = url

    def function(self, name: str) -> Function:
        if name not in self.functions:
            self.functions[name] = Function(self.proxy_url, self.observations)
            self.cleanup.push_async_callback(self.functions[name].stop)
        return self.functions[name]

    def start_triggers(self) -> None:
        for function in self.functions.values():
            self.start_mappings(function.spec)
            self.start_timers(function.spec)

    def start_mappings(self, spec: FunctionSpec) -> None:
        for properties in spec.events("SQS").values():
            mapping = EventSourceMapping(self.functions[spec.name], properties, self.proxy)
            self.mappings[mapping] = self.start_task(mapping.run())

    async def stop_mappings(self, *function_names: str) -> None:
        """Waits for the running invocations, so that none leaves its messages hidden."""
        stopping = [mapping for mapping in self.mappings if mapping.function.spec.name in function_names]
        for mapping in stopping:
            mapping.is_enabled = False
        await asyncio.gather(*(self.mappings.pop(mapping) for mapping in stopping))

    def start_timers(self, spec: FunctionSpec) -> None:
        """Does nothing if the function's timers are already running."""
        if self.timers[spec.name]:
            return
        for timer in spec.events("Schedule").values():
            seconds = self.timer_seconds or triggers.rate_in_seconds(timer["Schedule"])
            task = self.start_task(triggers.run_timer(self.functions[spec.name], seconds))
            self.timers[spec.name].append(task)

    def start_task(self, loop: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(loop)
        self.cleanup.push_async_callback(cancel, task)
        return task


async def deploy(
    cleanup: contextlib.AsyncExitStack,
    *,
    binaries: Path,
    template: Path = TEMPLATE,
    parameters: dict[str, str] | None = None,
    timer_seconds: float | None = None,
    api_port: int = 0,
    localstack_url: str | None = None,
) -> Deployment:
    """Starts all but the queues' and timers' triggers. Closing `cleanup` stops everything.

    LocalStack is started too, unless its URL is given.
    """
    http = await cleanup.enter_async_context(ClientSession(connector=TCPConnector(limit=0)))
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bellhook-rig-")))
    if not localstack_url:
        localstack_url = await cleanup.enter_async_context(emulators.localstack(http, scratch))

    stack = Stack(template, f"rig-{uuid.uuid4().hex[:8]}", CHANNEL_PARAMETERS | (parameters or {}))
    stack.create(localstack_url)
    destinations.create(localstack_url)

    proxy = Proxy(http, localstack_url, Sqs(http, localstack_url), Faults())
    deployment = Deployment(cleanup, stack, proxy, timer_seconds)
    deployment.proxy_url = await deployment.serve(proxy.handle)
    await deployment.serve_streams(stack)
    for spec in stack.functions():
        proxy.roles[spec.name] = spec.statements
        function = deployment.function(spec.name)
        function.add_version(spec, binaries)
        if spec.events("HttpApi"):
            handler = functools.partial(triggers.http_api, function)
            deployment.api_url = await deployment.serve(handler, api_port)

    secret = client("secretsmanager", localstack_url).get_secret_value(SecretId=stack.values["AdminKey"])
    deployment.admin_key = secret["SecretString"]
    deployment.control = Control(deployment.functions, proxy, deployment.observations, stack, binaries)
    deployment.control_url = await deployment.serve(deployment.control.handle)
    return deployment


async def cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
