"""A real SMTP server on loopback. Prints its port, then each accepted message as JSON.

Mail to answer-REPLY@ gets that reply after the final dot, and mail to slow-N@ takes N seconds.
"""

import asyncio
import json
import re
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP, Envelope, Session


class Printer:
    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        if asked := re.match(r"answer-(.+)@", envelope.rcpt_tos[0]):
            return f"{asked[1].replace('-', ' ')} as the address asks"
        if asked := re.match(r"slow-(\d+)@", envelope.rcpt_tos[0]):
            await asyncio.sleep(int(asked[1]))
        message = message_from_bytes(envelope.original_content or b"", policy=policy.default)
        body = message.get_body(("plain",))
        text = body.get_content().replace("\r\n", "\n").strip() if body else ""
        fields = {"subject": message["subject"], "type": message.get_content_type(), "text": text}
        print(json.dumps({"to": envelope.rcpt_tos, **fields}), flush=True)
        return "250 OK"


async def main() -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(Printer(), hostname="localhost"), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
