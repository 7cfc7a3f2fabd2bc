"""The queue, event bus, email and SMS destinations that stand in for a user's own."""

import json

from rig import ACCOUNT, REGION
from rig.proxy import Proxy
from rig.stack import Json, client

QUEUE_NAME = "outbox"
QUEUE_ARN = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{QUEUE_NAME}"
BUS_NAME = "outbus"
BUS_ARN = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/{BUS_NAME}"

# The operator lists this bus too, but it is never created.
MISSING_BUS_ARN = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/missing"

# A bus cannot be read, so a rule copies its events to this queue.
BUS_QUEUE_NAME = "outbus"
BUS_QUEUE_ARN = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{BUS_QUEUE_NAME}"


def create(localstack_url: str) -> None:
    sqs = client("sqs", localstack_url)
    sqs.create_queue(QueueName=QUEUE_NAME)
    sqs.create_queue(QueueName=BUS_QUEUE_NAME)

    events = client("events", localstack_url)
    existing_buses = [bus["Name"] for bus in events.list_event_buses()["EventBuses"]]
    if BUS_NAME not in existing_buses:
        events.create_event_bus(Name=BUS_NAME)
    events.put_rule(Name="all", EventBusName=BUS_NAME, EventPattern=json.dumps({"source": ["bellhook"]}))
    events.put_targets(Rule="all", EventBusName=BUS_NAME, Targets=[{"Id": "queue", "Arn": BUS_QUEUE_ARN}])


async def read_all(proxy: Proxy) -> Json:
    """Returns what each destination has received, without removing it."""

    async def peek(queue_name: str) -> Json:
        return await proxy.sqs.call("ReceiveMessage", queue_name, MaxNumberOfMessages=10, VisibilityTimeout=0)

    async with proxy.http.get(f"{proxy.localstack_url}/_aws/sns/sms-messages") as response:
        text_messages = await response.json()
    return {
        "email": proxy.emails,
        "sms": text_messages,
        "queue": await peek(QUEUE_NAME),
        "bus": await peek(BUS_QUEUE_NAME),
    }
