// The pages for lists, users, event types and settings.
import assert from "node:assert/strict";
import { test } from "node:test";
import { waitUntil } from "./bellhook.mjs";
import { HOSTILE_HTML, useDashboard } from "./harness.mjs";

const LONG_NAME = `${HOSTILE_HTML} ${"unbroken".repeat(10)}`;

const dashboard = useDashboard();

function field(label) {
  const options = { name: label, exact: true };
  return dashboard.page.getByRole("textbox", options).or(dashboard.page.getByRole("searchbox", options));
}

function shows(text, page = dashboard.page) {
  return page.locator("body").getByText(text).filter({ visible: true }).first().waitFor();
}

/** Returns the secret that a dialog shows, and closes the dialog. */
async function takeSecret(pattern) {
  const dialog = dashboard.page.locator("dialog[open]").filter({ hasText: pattern });
  await dialog.getByRole("button", { name: "Copy" }).click();
  const secret = await dialog.locator("code").textContent();
  await waitUntil("the copy", async () => (await dashboard.page.evaluate(() => navigator.clipboard.readText())) === secret);
  await dialog.locator("button").last().click();
  return secret;
}

test("a list is made, paged, asked about a member, and edited", async () => {
  const { page, bellhook } = dashboard;
  await dashboard.open("/dashboard/lists");
  await dashboard.click("Make a list");
  await field("Name").fill("vip");
  await field("Members").fill(`ann\n${LONG_NAME}`);
  await dashboard.click("Make the list");
  await dashboard.toast(/vip has 2 members/);

  await field("Is this a member?").fill('bob, "the builder"');
  await dashboard.click("Check");
  await shows("No, it is not a member");
  await dashboard.click("Add it");
  await shows("Yes, it is a member");
  await dashboard.checkPage("list");
  await dashboard.click("Remove it");
  await shows("No, it is not a member");
  await page.getByRole("row", { name: "unbroken" }).getByRole("button").click();
  await dashboard.confirm();
  await dashboard.toast(/is removed/);
  assert.deepEqual((await bellhook.get("/lists/vip")).members, ["ann"]);

  await dashboard.click("Add members");
  await field("Members to add").fill(Array.from({ length: 60 }, (_, number) => `m${100 + number}`).join("\n"));
  await dashboard.click("Add them");
  await dashboard.toast(/Added 60 members/);
  await dashboard.click("Next page");
  await shows("m159");
  await dashboard.click("First page");
  await shows("m100");
  await dashboard.click("Remove members");
  await field("Members to remove").fill("m159\nabsent");
  await dashboard.click("Remove them");
  await dashboard.toast(/Removed 1 member\./);
});

test("a member keeps its comma, and addresses or URLs may have commas between them", async () => {
  const addresses = [`G${"B".repeat(55)}`, `G${"C".repeat(55)}`];
  await dashboard.click("Add members");
  await field("Members to add").fill(`Acme, https://acme\n${addresses.join(", ")}\nhttps://a/1, https://b/2`);
  await dashboard.click("Add them");
  await dashboard.toast(/Added 5 members/);
  const { members } = await dashboard.bellhook.get("/lists/vip?limit=3");
  assert.deepEqual(members, ["Acme, https://acme", ...addresses]);
});

test("a member that is nearly an address is added with a warning", async () => {
  await dashboard.click("Add members");
  await field("Members to add").fill(`G${"A".repeat(54)}`);
  await dashboard.click("Add them");
  await dashboard.toast(/Added 1 member\. The member “GA+” .*56 characters/);
});

test("a list says what uses it, and can be deleted once nothing does", async () => {
  const { page, bellhook } = dashboard;
  const filter = { event_types: ["order.*"], where: { "data.who": { in_list: "vip" } } };
  await bellhook.post("/subscribe", { name: "VIP orders", delivery_method: "sse", ...filter });
  await dashboard.open("/dashboard/lists");
  await shows("1 subscription");
  await dashboard.checkPage("lists");
  await dashboard.click("vip");
  await shows("VIP orders");
  assert.equal(await page.getByRole("button", { name: "Delete this list" }).count(), 0);

  await bellhook.post("/lists/unused", {});
  await dashboard.open("/dashboard/lists/unused");
  await dashboard.click("Delete this list");
  await dashboard.confirm();
  await dashboard.toast(/deleted/);
  assert.equal(await page.locator("tbody tr").count(), 1);
});

test("a user is added and edited, and adding the id again changes nothing", async () => {
  for (const name of ["Acme", "Impostor"]) {
    await dashboard.open("/dashboard/users");
    await dashboard.click("Add a user");
    await field("Id").fill("ops@acme.example");
    await field("Name").fill(name);
    await dashboard.click("Add the user");
    await shows(name === "Acme" ? "The user is added" : "There is already a user with this id");
  }
  await dashboard.open("/dashboard/users");
  await field("Id or name").fill("acme");
  await dashboard.click("Search");
  await dashboard.page.waitForURL(/search=acme/);
  await dashboard.click("ops@acme.example");
  await dashboard.page.getByRole("heading", { name: "Acme", exact: true }).waitFor();

  await dashboard.click("Edit");
  await field("Name").fill(LONG_NAME);
  await field("Metadata").fill('{"plan": "pro", "account": 12345678901234567890}');
  await dashboard.click("Save changes");
  await dashboard.toast(/saved/);
  await shows("12345678901234567890");
  await dashboard.checkPage("user");
});

test("a user's page makes a portal link and a key, and leads to their keys", async () => {
  const { page, bellhook } = dashboard;
  await dashboard.click("Make a portal link");
  assert.match(await takeSecret(/portal#token=/), /^http:.*\/portal#token=/);

  await dashboard.click("Make a key");
  await page.getByRole("checkbox", { name: "Publish Send events" }).uncheck();
  await page.getByRole("checkbox", { name: "Email" }).check();
  await dashboard.checkPage("new-key");
  await dashboard.click("Make the key");
  assert.match(await takeSecret(/bh_/), /^bh_\w+$/);
  const { keys } = await bellhook.get("/keys?user_id=ops@acme.example");
  assert.deepEqual(keys[0].scopes, ["read", "manage", "email"]);

  await dashboard.click("See their keys");
  await shows("Settings for ops@acme.example");
  await dashboard.checkPage("settings");
  await dashboard.click("Revoke");
  await dashboard.confirm();
  await shows("This user has no keys");

  await dashboard.open("/dashboard/users/ops@acme.example");
  assert.equal(await page.getByRole("button", { name: "Erase this user" }).count(), 0);
  await dashboard.click("Stop acting as them");
  await shows("Erase this user");
});

test("an unknown user is listed, can be acted as, and can be erased", async () => {
  const { bellhook } = dashboard;
  await bellhook.post("/events?user_id=acem", { event_type: "order.paid" });
  await bellhook.until("/users?unknown=true", ({ users }) => users.length === 1);
  await dashboard.open("/dashboard/users");
  await dashboard.checkPage("users");
  const admin = await dashboard.newPage(bellhook.adminKey);
  await dashboard.open("/dashboard/users", admin);
  await dashboard.click("Possible typos", admin);
  await shows("usually a typo", admin);
  await dashboard.click("Act as this user", admin);
  await admin.getByRole("button", { name: "Account: acem" }).waitFor();
  await admin.close();

  await dashboard.click("acem");
  await shows("This id may be a typo");
  await dashboard.click("Erase this user");
  await shows("Their log, which has had 1 event");
  await field("Type the user’s id to confirm").fill("acme");
  await dashboard.click("Erase for good");
  await shows("Type “acem” to go on.");
  assert.equal((await bellhook.get("/users/acem")).erasing, false);
  await dashboard.checkPage("user-erase");
  await field("Type the user’s id to confirm").fill("acem");
  await dashboard.click("Erase for good");
  await shows(/This user (is being|has been) erased/);
});

test("an event type is added, edited and deleted", async () => {
  const { page, bellhook } = dashboard;
  await dashboard.open("/dashboard/event-types");
  await dashboard.click("Add an event type");
  await field("Name").fill("order.paid");
  await field("Description").fill(LONG_NAME);
  await field("Example").fill('{"total": "many"}');
  await field("Schema").fill('{"properties": {"total": {"type": "number"}}}');
  await dashboard.click("Add the type");
  await page.locator(".field-error").waitFor();
  await field("Example").fill('{"total": 120}');
  await dashboard.click("Add the type");
  await dashboard.toast(/added/);
  await dashboard.checkPage("event-type");

  await dashboard.click("Edit");
  await field("Schema").fill("");
  await dashboard.click("Save changes");
  await shows("may have any data");
  assert.deepEqual((await bellhook.get("/event_types/order.paid")).example, { total: 120 });

  await bellhook.post("/events", { event_type: "order.shipped" });
  await bellhook.until("/events?event_type=order.shipped", ({ events }) => events.length === 1);
  await dashboard.open("/dashboard/event-types");
  await shows("order.shipped");
  await dashboard.checkPage("event-types");
  await dashboard.click("Add to the catalogue");
  await page.getByRole("heading", { name: "order.shipped" }).waitFor();
  await dashboard.click("Delete this type");
  await dashboard.confirm();
  await dashboard.toast(/out of the catalogue/);
  assert.equal((await bellhook.get("/event_types")).event_types.length, 1);
});

test("settings makes a key for the user that it names, and shows which channels are not set up", async () => {
  const { page, bellhook } = dashboard;
  await dashboard.open("/dashboard/settings");
  assert.match(await page.locator("#channel-email").innerText(), /Not set up here/);
  assert.equal(await page.locator("#channel-email button").count(), 0);

  await dashboard.click("Make a key");
  await field("Name").fill("backend");
  await dashboard.click("Make the key");
  await shows("This is required.");
  await page.getByLabel("This key is not for a customer").check();
  await dashboard.click("Make the key");
  await takeSecret(/bh_/);
  assert.deepEqual((await bellhook.get("/keys")).keys.map((key) => key.name), ["backend"]);
});

test("a stale settings page cannot undo a change that was made elsewhere", async () => {
  const { bellhook } = dashboard;
  await dashboard.open("/dashboard/settings");
  await bellhook.send("PUT", "/api/preferences/global", { categories: { slack: false } });
  await dashboard.click("Turn off Discord");
  await dashboard.confirm();
  await shows("Turned off: Discord, Slack");
  await dashboard.click("Turn on Discord");
  await dashboard.toast(/Discord is on/);
  assert.deepEqual((await bellhook.get("/api/preferences/global")).categories, { discord: true, slack: false });
});

test("a user's dialog keeps a change that was made since the page loaded", async () => {
  const { bellhook } = dashboard;
  await bellhook.send("PUT", "/users/globex", { name: "Globex", metadata: { plan: "free" } });
  await dashboard.open("/dashboard/users/globex");
  await dashboard.click("Edit");
  await bellhook.send("PUT", "/users/globex", { name: "Globex", metadata: { plan: "pro" } });
  await field("Name").fill("Globex Ltd");
  await dashboard.click("Save changes");
  await dashboard.toast(/saved/);
  const { name, metadata } = await bellhook.get("/users/globex");
  assert.deepEqual({ name, metadata }, { name: "Globex Ltd", metadata: { plan: "pro" } });
});

test("saving an unknown user's dialog unchanged gives the user a record", async () => {
  const { bellhook } = dashboard;
  await bellhook.post("/events?user_id=initech", { event_type: "order.created" });
  await bellhook.until("/users?unknown=true", ({ users }) => users.some((user) => user.user_id === "initech"));
  await dashboard.open("/dashboard/users/initech");
  await dashboard.click("Edit");
  await dashboard.click("Save changes");
  await dashboard.toast(/saved/);
  assert.equal((await bellhook.get("/users/initech")).is_unknown, false);
});

test("an event type's dialog keeps a change that was made since the page loaded", async () => {
  const { bellhook } = dashboard;
  const loaded = { description: "Sent", example: { total: 1 } };
  await bellhook.send("PUT", "/event_types/invoice.sent", loaded);
  await dashboard.open("/dashboard/event-types/invoice.sent");
  await dashboard.click("Edit");
  await bellhook.send("PUT", "/event_types/invoice.sent", { ...loaded, schema: { type: "object" } });
  await field("Description").fill("An invoice was sent");
  await field("Example").fill("");
  await dashboard.click("Save changes");
  await dashboard.toast(/saved/);
  const { description, example, schema } = await bellhook.get("/event_types/invoice.sent");
  assert.equal(description, "An invoice was sent");
  assert.equal(example, null);
  assert.deepEqual(schema, { type: "object" });
});

test("a key that only reads is offered nothing that it may not do", async () => {
  const { key } = await dashboard.bellhook.post("/keys", { user_id: "global", scopes: ["read"] });
  const reader = await dashboard.newPage(key);
  for (const path of ["lists", "lists/vip?member=ann", "event-types", "event-types/order.paid", "settings"]) {
    assert.equal((await dashboard.open(`/dashboard/${path}`, reader)).status(), 200);
    assert.equal(await reader.locator("main :is([data-api], [commandfor], [href*='/new'])").count(), 0, path);
  }
  assert.equal((await dashboard.open("/dashboard/users", reader)).status(), 403);
  await reader.close();
});

test("the page of an erased user says so once the erasure has finished", async () => {
  await dashboard.open("/dashboard/users/acem");
  await shows("This user has been erased");
  await dashboard.checkPage("user-erased");
});
