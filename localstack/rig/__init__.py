"""Runs the real function binaries against LocalStack, as template.yaml says that AWS would."""

ACCOUNT = "000000000000"
REGION = "us-east-1"
LOOPBACK = "127.0.0.1"
