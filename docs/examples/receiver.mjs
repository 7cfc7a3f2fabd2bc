// npm install standardwebhooks
// WEBHOOK_SECRET=whsec_... node receiver.mjs
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const webhook = new Webhook(process.env.WEBHOOK_SECRET ?? "");

const server = createServer(async (request, response) => {
  try {
    const headers = /** @type {Record<string, string>} */ (request.headers);
    const event = webhook.verify(await text(request), headers);
    // A delivery may come again. Its webhook-id is the same each time.
    console.log(headers["webhook-id"], JSON.stringify(event));
    response.writeHead(204).end();
  } catch {
    response.writeHead(401).end();
  }
});
server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => console.log("listening", JSON.stringify(server.address())));
