"""Creates what LocalStack can from template.yaml, and reads off it what the rig has to play itself."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
from cfnlint.decode import cfn_yaml

from rig import ACCOUNT, REGION

CREATED = {"AWS::SQS::Queue", "AWS::DynamoDB::Table", "AWS::SecretsManager::Secret"}
NO_VALUE = object()

Json = Any


def client(service: str, url: str) -> Any:
    return boto3.client(
        service, endpoint_url=url, region_name=REGION, aws_access_key_id="rig", aws_secret_access_key="rig"
    )


@dataclass
class FunctionSpec:
    name: str
    binary: str
    properties: dict[str, Json]
    environment: dict[str, str]
    statements: list[Json]

    def events(self, kind: str) -> list[Json]:
        all_events = self.properties.get("Events", {}).values()
        return [event["Properties"] for event in all_events if event["Type"] == kind]


class Stack:
    def __init__(self, path: Path, name: str, parameters: dict[str, str]) -> None:
        self.template: Json = json.loads(json.dumps(cfn_yaml.load(str(path))))
        self.name = name
        declared = self.template["Parameters"]
        # What Ref and GetAtt give, by "Name" and "Name.Attribute".
        self.values: dict[str, Json] = {key: str(spec["Default"]) for key, spec in declared.items()}
        self.values |= parameters | {
            "AWS::AccountId": ACCOUNT,
            "AWS::NoValue": NO_VALUE,
            "AWS::Partition": "aws",
            "AWS::Region": REGION,
            "AWS::StackName": name,
            "AWS::URLSuffix": "amazonaws.com",
        }

    def resources(self, *kinds: str) -> dict[str, Json]:
        return {key: value for key, value in self.template["Resources"].items() if value["Type"] in kinds}

    def create(self, url: str) -> None:
        cloudformation, resources = client("cloudformation", url), self.resources(*CREATED)
        cloudformation.create_stack(StackName=self.name, TemplateBody=json.dumps({"Resources": resources}))
        cloudformation.get_waiter("stack_create_complete").wait(
            StackName=self.name, WaiterConfig={"Delay": 1}
        )
        for made in cloudformation.describe_stack_resources(StackName=self.name)["StackResources"]:
            key, physical = made["LogicalResourceId"], made["PhysicalResourceId"]
            self.values[key] = physical
            if made["ResourceType"] == "AWS::SQS::Queue":
                self.values[f"{key}.Arn"] = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{physical.rsplit('/', 1)[1]}"
            elif made["ResourceType"] == "AWS::DynamoDB::Table":
                self.values[f"{key}.Arn"] = f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{physical}"

    def functions(self) -> list[FunctionSpec]:
        shared, specs = self.template["Globals"]["Function"], []
        for key, function in self.resources("AWS::Serverless::Function").items():
            own = function["Properties"]
            variables = shared["Environment"]["Variables"] | own.get("Environment", {}).get("Variables", {})
            role = self.template["Resources"][own["Role"]["Fn::GetAtt"][0]]["Properties"]
            wanted = ("Timeout", "MemorySize", "FunctionUrlConfig")
            properties = {name: value for name, value in (shared | own).items() if name in wanted}
            self.values["HttpApi"] = "rig"
            specs.append(
                FunctionSpec(
                    name=key.removesuffix("Function"),
                    binary=function["Metadata"]["BuildProperties"]["Binary"],
                    properties=properties | {"Events": self.resolve(own.get("Events", {}))},
                    environment=self.resolve(variables),
                    statements=self.resolve(role["Policies"][0]["PolicyDocument"]["Statement"]),
                )
            )
        return specs

    def resolve(self, node: Json) -> Json:
        match node:
            case {"Ref": name}:
                return self.values[name]
            case {"Fn::GetAtt": [name, attribute]}:
                return self.values[f"{name}.{attribute}"]
            case {"Fn::Sub": text}:
                return re.sub(r"\$\{(.+?)\}", lambda found: self.values[found[1]], text)
            case {"Fn::Split": [separator, text]}:
                return self.resolve(text).split(separator)
            case {"Fn::If": [condition, then, otherwise]}:
                return self.resolve(
                    then if self.resolve(self.template["Conditions"][condition]) else otherwise
                )
            case {"Fn::Equals": [left, right]}:
                return self.resolve(left) == self.resolve(right)
            case {"Fn::Not": [condition]}:
                return not self.resolve(condition)
            case {"Fn::And": conditions}:
                return all(map(self.resolve, conditions))
            case dict():
                return {key: self.resolve(value) for key, value in node.items()}
            case list():
                return [item for item in map(self.resolve, node) if item is not NO_VALUE]
        return node
