"""What invokes the functions on AWS: queue mappings, timers, the HTTP API and the function URL."""

import asyncio
import base64
import contextlib
import json
import math
import time
from collections import defaultdict

from aiohttp import ClientSession, web

from rig import ACCOUNT, REGION
from rig.calls import sqs_unit
from rig.proxy import Proxy
from rig.runtime import Function, InvocationError
from rig.stack import Json

MAX_PAYLOAD_BYTES = 6 * 1024 * 1024
SECONDS = {"minute": 60, "minutes": 60, "hour": 3_600, "hours": 3_600}

TURNS: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


async def sqs(http: ClientSession, upstream: str, operation: str, **body: Json) -> Json:
    headers = {"X-Amz-Target": f"AmazonSQS.{operation}", "Content-Type": "application/x-amz-json-1.0"}
    async with http.post(upstream, data=json.dumps(body), headers=headers) as response:
        return json.loads(await response.read() or "{}")


def queue_url(upstream: str, name: str) -> str:
    return f"{upstream}/queue/{REGION}/{ACCOUNT}/{name}"


async def poll_queue(function: Function, mapping: Json, proxy: Proxy) -> None:
    """One of a mapping's pollers. A failed message comes back at once, to keep the tests short."""
    arn, faults = mapping["Queue"], proxy.faults
    url = queue_url(proxy.upstream, arn.rsplit(":", 1)[1])
    for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes"):
        proxy.authorise(function.spec.name, f"sqs:{action}", arn)

    async def call(operation: str, **body: Json) -> Json:
        return await sqs(proxy.http, proxy.upstream, operation, QueueUrl=url, **body)

    # LocalStack frees a FIFO group when the first of its messages comes back, where SQS waits for
    # them all. So no copy may receive while another is handing a batch back.
    is_fifo = url.endswith(".fifo")
    turn = TURNS[url] if is_fifo else asyncio.Lock()

    while True:
        async with turn:
            received = await call(
                "ReceiveMessage",
                MaxNumberOfMessages=mapping["BatchSize"],
                WaitTimeSeconds=0 if is_fifo else 5,
                MessageSystemAttributeNames=["All"],
            )
        if not (messages := received.get("Messages")):
            await asyncio.sleep(0.1)
            continue
        if not is_fifo and faults.strikes("reordered batch"):
            messages.reverse()
        records = [
            {
                "messageId": message["MessageId"],
                "body": message["Body"],
                "attributes": message["Attributes"],
                "eventSourceARN": arn,
            }
            for message in messages
        ]
        failed = {message["MessageId"] for message in messages}
        with contextlib.suppress(InvocationError, TimeoutError):
            answer = await function.invoke({"Records": records})
            listed = (
                answer["batchItemFailures"]
                if "ReportBatchItemFailures" in mapping["FunctionResponseTypes"]
                else []
            )
            if not faults.strikes("duplicate message"):
                failed = {failure["itemIdentifier"] for failure in listed}

        proxy.usage[sqs_unit(url)] += 1 + math.ceil(
            sum(len(message["Body"]) for message in messages) / 65_536
        )
        for operation, has_failed in (("DeleteMessageBatch", False), ("ChangeMessageVisibilityBatch", True)):
            chosen = [message for message in messages if (message["MessageId"] in failed) == has_failed]
            entries = [
                {"Id": str(n), "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": 0}
                for n, message in enumerate(chosen)
            ]
            if entries:
                async with turn:
                    await call(operation, Entries=entries)


async def run_timer(function: Function, schedule: str, seconds: float | None) -> None:
    """A tick does not wait for the run before it."""
    count, unit = schedule.removeprefix("rate(").removesuffix(")").split()

    async def tick() -> None:
        with contextlib.suppress(InvocationError, TimeoutError):
            await function.invoke({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}})

    async with asyncio.TaskGroup() as runs:
        while True:
            runs.create_task(tick())
            await asyncio.sleep(seconds or int(count) * SECONDS[unit])


async def http_event(request: web.Request) -> Json:
    """Payload format 2.0, which the HTTP API and function URLs share."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    cookies = headers.pop("cookie", "")
    # Despite its name, `rawPath` comes decoded.
    path, method = request.path, request.method
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": request.rel_url.raw_query_string,
        "cookies": cookies.split("; ") if cookies else [],
        "headers": headers,
        "requestContext": {
            "http": {"method": method, "path": path, "protocol": "HTTP/1.1", "sourceIp": request.remote},
            "stage": "$default",
            "timeEpoch": int(time.time() * 1_000),
        },
        "body": base64.b64encode(await request.read()).decode(),
        "isBase64Encoded": True,
    }


def headers_of(answer: Json) -> list[tuple[str, str]]:
    return [
        *answer.get("headers", {}).items(),
        *(("set-cookie", cookie) for cookie in answer.get("cookies", [])),
    ]


async def http_api(function: Function, request: web.Request) -> web.Response:
    function.seen.usage["http_api_requests"] += 1
    event = await http_event(request)
    if len(event["body"]) > MAX_PAYLOAD_BYTES:
        return web.json_response({"message": "Request Entity Too Large"}, status=413)
    try:
        answer = await function.invoke(event)
    except (InvocationError, TimeoutError):
        return web.json_response({"message": "Internal Server Error"}, status=500)
    body = answer.get("body") or ""
    content = base64.b64decode(body) if answer.get("isBase64Encoded") else body.encode()
    return web.Response(status=answer["statusCode"], headers=headers_of(answer), body=content)


async def function_url(function: Function, request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(status=502)
    # A function that is killed leaves its stream cut short.
    with contextlib.suppress(ConnectionResetError):
        async with function.invoking(await http_event(request)) as answer:
            prelude = json.loads((await answer.readuntil(bytes(8))).rstrip(b"\0"))
            response = web.StreamResponse(status=prelude["statusCode"], headers=headers_of(prelude))
            await response.prepare(request)
            async for chunk in answer.iter_any():
                # As on AWS, the function is not told that the client has left.
                with contextlib.suppress(ConnectionError):
                    await response.write(chunk)
    return response
