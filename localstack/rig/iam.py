"""The part of IAM that the roles in template.yaml use. LocalStack does not enforce roles."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from rig import ACCOUNT, REGION
from rig.calls import Call
from rig.stack import Json


def required_permissions(call: Call) -> Iterator[tuple[str, str]]:
    """Yields each action that IAM would check for the call, with its resource."""
    arn_prefix = f"arn:aws:{call.service}:{REGION}:{ACCOUNT}:"
    action = f"{call.service}:{call.operation}"
    body = call.body
    match call.service, call.operation:
        case "dynamodb", "TransactWriteItems":
            for item in body["TransactItems"]:
                for kind, write in item.items():
                    yield f"dynamodb:{kind}Item", f"{arn_prefix}table/{write['TableName']}"
        case "dynamodb", _:
            for table in body.get("RequestItems") or [body["TableName"]]:
                yield action, f"{arn_prefix}table/{table}"
        case "sqs", _:
            queue_name = body["QueueUrl"].rsplit("/", 1)[1]
            yield action.removesuffix("Batch"), arn_prefix + queue_name
        case "events", "DescribeEventBus":
            yield action, body["Name"]
        case "events", _:
            for entry in body["Entries"]:
                yield action, entry["EventBusName"]
        case "ses", "GetAccount":
            yield action, "*"
        case "ses", _:
            yield "ses:SendRawEmail", f"{arn_prefix}identity/sender"
        case _:
            # The remaining calls read a secret or send a text message.
            yield action, body.get("SecretId") or body["PhoneNumber"]


def is_allowed(statements: list[Json], action: str, resource: str) -> bool:
    return any(allows(statement, action, resource) for statement in statements)


def allows(statement: Json, action: str, resource: str) -> bool:
    if statement["Effect"] != "Allow" or action not in statement["Action"]:
        return False
    if "Resource" in statement:
        return matches_any(resource, statement["Resource"])
    return not matches_any(resource, statement["NotResource"])


def matches_any(resource: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(resource, pattern) for pattern in patterns)
