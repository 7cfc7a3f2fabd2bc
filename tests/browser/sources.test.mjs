// The pages about sources, against a fake RPC.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { HOSTILE_HTML, useDashboard } from "./harness.mjs";
import { StellarNode } from "./stellar_node.mjs";

const CONTRACT = "CDLZFC3SYJYDZT7K67VZ75HPJVIEUVNIXF47ZG2FB2RMQQVU2HHGCYSC";
const FACTORY = "CA4HEQTL2WPEUYKYKCDOHCDNIV4QHNJ7EL4J4NQ6VADP7SYHVRYZ7AW2";
const ACCOUNT = "GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF";
const LONG_NAME = `${HOSTILE_HTML} ${"unbroken".repeat(10)}`;

// The form's default network is testnet, whose default RPC must not be the real one.
const node = new StellarNode();
await node.start();
after(() => node.stop());
const dashboard = useDashboard({ settings: { BELLHOOK_POLL_INTERVAL_MS: "100", BELLHOOK_TESTNET_RPC_URL: node.url } });

function field(label) {
  return dashboard.page.getByRole("textbox", { name: label, exact: true });
}

function shows(selector, text) {
  return dashboard.page.locator(selector).getByText(text).first().waitFor();
}

/** The API's path for the source whose page is open. */
function sourcePath() {
  return new URL(dashboard.page.url()).pathname.replace("/dashboard", "");
}

async function startWatching() {
  await dashboard.click("Start watching");
  await dashboard.toast(/The source is added/);
  return dashboard.bellhook.get(sourcePath());
}

async function saveChanges() {
  await dashboard.click("Save changes");
  await dashboard.toast(/saved/);
  return dashboard.bellhook.get(sourcePath());
}

/** Waits for the API to agree, and reloads, which is quicker than waiting for the live update. */
async function reloadWhen(isReady) {
  const source = await dashboard.bellhook.until(sourcePath(), isReady);
  await dashboard.page.reload();
  return source;
}

async function deleteSource() {
  await dashboard.click("Delete this source");
  await dashboard.confirm();
  await dashboard.toast(/deleted/);
}

test("the empty page leads to the form for each kind of source", async () => {
  const { page } = dashboard;
  for (const [link, tab] of [["A factory", "Factory"], ["An account", "Account"], ["A list of accounts", "List of accounts"]]) {
    await dashboard.open("/dashboard/sources");
    await dashboard.click(link);
    await page.locator(".tabs [aria-current]").getByText(tab).waitFor();
  }
  await dashboard.click("Contract");
  await dashboard.click("Cancel");
  await shows("#sources", "Nothing is being watched");
});

test("a contract's events are picked from its spec, and a problem in a closed section is shown", async () => {
  const { page } = dashboard;
  await dashboard.open("/dashboard/sources");
  await dashboard.click("A contract");
  await field("Contract").fill(CONTRACT);
  await page.getByRole("checkbox", { name: "swap trader" }).check();
  await field("Name").fill(LONG_NAME);
  await field("RPC URL").fill(`${node.url}/main`);
  await page.getByText("More options").click();
  await field("Headers for the RPC").fill("no colon");
  await page.getByText("More options").click();
  await dashboard.click("Start watching");
  await shows("form", "a colon and its value");
  await field("Headers for the RPC").fill("X-Api-Key: the-key");
  await field("Names for fields").fill("swap.who = data.value");
  await dashboard.checkPage("source-new");

  const source = await startWatching();
  assert.deepEqual(source.events, ["swap"]);
  assert.deepEqual(source.header_names, ["X-Api-Key"]);
  assert.deepEqual(source.field_names, { swap: { who: "data.value" } });
});

test("the page shows events as they come, and links to a subscription", async () => {
  node.emit(CONTRACT, "swap");
  await shows("#names-seen", "swap");
  await shows("#state", "Up to date");

  const { page } = dashboard;
  await dashboard.click("Subscribe to swap");
  await page.waitForURL(`**/subscriptions/new?entity_id=${CONTRACT}&event_type=stellar.swap`);
  await page.goBack();
  await dashboard.click("Subscribe to it");
  await page.waitForURL(`**/subscriptions/new?entity_id=${CONTRACT}`);
  await page.goBack();
  await dashboard.click("Its events");
  await shows(".result", "swap");
  await page.goBack();
});

test("an edit sends only what changed, and keeps a hidden header", async () => {
  const { page, bellhook } = dashboard;
  const path = sourcePath();
  const specRequest = page.waitForRequest(/\/spec\b/);
  await dashboard.click("Edit");
  assert.equal(new URL((await specRequest).url()).search, "", "the form's values must stay out of URLs");
  await page.getByRole("checkbox", { name: "deploy pool" }).waitFor();
  await bellhook.send("PATCH", path, { silent_after_seconds: 7200 });
  await page.getByRole("checkbox", { name: "swap" }).uncheck();
  await field("Headers for the RPC").fill(`${await field("Headers for the RPC").inputValue()}X-Team: ours`);
  await dashboard.checkPage("source-edit");

  const source = await saveChanges();
  assert.equal(source.events, null);
  assert.equal(source.silent_after_seconds, 7200);
  assert.deepEqual(source.header_names, ["X-Api-Key", "X-Team"]);
  assert.equal(node.apiKey, "the-key");
});

test("an edit of the names for fields keeps an event that has none of its own", async () => {
  await dashboard.bellhook.send("PATCH", sourcePath(), { field_names: { swap: {} } });
  await dashboard.click("Edit");
  await dashboard.page.getByRole("checkbox", { name: "deploy pool" }).waitFor();
  await dashboard.page.getByText("More options").click();
  const names = field("Names for fields");
  await names.fill(`${await names.inputValue()}deploy.what = data.value`);
  const source = await saveChanges();
  assert.deepEqual(source.field_names, { deploy: { what: "data.value" }, swap: {} });
});

test("a gap is shown, and its backfill is queued, retried, cancelled and finished", async () => {
  node.close(50);
  node.oldest = node.latest;
  const { missed_ranges: [gap] } = await reloadWhen((source) => source.status === "has_gap");
  await dashboard.click("See what is missing");
  await shows("#gaps", `Ledgers ${gap.from_ledger} to ${gap.to_ledger}`);
  await shows("#progress", String(gap.from_ledger - 1));

  await dashboard.click("Fill this gap");
  await dashboard.toast(/is queued/);
  await reloadWhen((source) => source.backfill.done);
  await shows("#backfill", "Incomplete");
  await dashboard.checkPage("source-gap");
  await dashboard.click("Accept the loss");
  await dashboard.confirm();
  await shows("#gaps", "Loss accepted");

  node.oldest = gap.from_ledger;
  node.failsBefore = gap.to_ledger;
  await dashboard.click("Backfill");
  await dashboard.page.getByLabel("First ledger").fill(String(gap.from_ledger));
  await dashboard.click("Start the backfill");
  await dashboard.toast(/is queued/);
  await shows("#backfill", "Ledgers read: 0 of");
  await dashboard.click("Cancel the backfill");
  await shows("#backfill", "Cancelled");

  node.failsBefore = 0;
  await dashboard.click("Fill this gap");
  await dashboard.toast(/is queued/);
  await reloadWhen((source) => source.backfill.done);
  await shows("#backfill", "Finished");
  await dashboard.page.locator("#gaps").waitFor({ state: "detached" });
});

test("a malformed entry is listed, and is a gap until its loss is accepted", async () => {
  node.emit(CONTRACT, "swap", { txHash: 7 });
  await reloadWhen((source) => source.status === "has_gap");
  await shows("#malformed", "The RPC sent 1");
  await shows("#gaps", "entries that could not be read");
  await dashboard.click("Accept the loss");
  await dashboard.confirm();
  await shows("#gaps", "Loss accepted");
});

test("a fallback is added, tested, shown to be in use, and removed", async () => {
  await dashboard.click("Add a fallback");
  await field("URL").fill(`${node.url}/spare`);
  await dashboard.click("Add the fallback");
  await dashboard.toast(/The fallback answers/);

  node.brokenPaths.add("/main");
  await dashboard.click("Test the RPCs");
  await shows("#rpc-checks", "The main RPC does not work.");
  await shows("#rpc-checks", "Fallback 1 works.");
  await shows("#state", "A fallback RPC is in use");
  assert.doesNotMatch(await dashboard.page.locator("#rpc-checks").innerText(), /[{}_]/);
  await dashboard.checkPage("source-fallback");

  node.brokenPaths.clear();
  await dashboard.click("Remove");
  await dashboard.confirm();
  await dashboard.toast(/removed/);
  assert.deepEqual((await dashboard.bellhook.get(sourcePath())).fallback_rpc_urls, []);
});

test("a key that only reads is offered nothing that changes a source", async () => {
  const { key } = await dashboard.bellhook.post("/keys", { user_id: "global", scopes: ["read"] });
  const reader = await dashboard.newPage(key);
  for (const path of ["/sources", sourcePath()]) {
    await dashboard.open(`/dashboard${path}`, reader);
    await reader.getByText("unbroken").first().waitFor();
    const changes = "main :is(form, [data-fragment], [commandfor], [href*='/new'], [href*='/edit'])";
    assert.equal(await reader.locator(changes).count(), 0);
  }
  await reader.close();
});

test("a factory's rule is picked from its spec, and its children are listed, added and removed", async () => {
  const { page } = dashboard;
  await dashboard.open("/dashboard/sources");
  await dashboard.click("Add a source");
  await dashboard.click("Factory");
  await dashboard.click("Soroswap");
  assert.equal(await field("Path of the child").inputValue(), "data.value.pair");
  await dashboard.click("Blend");
  assert.equal(await field("Announcing event").inputValue(), "deploy");
  await page.getByLabel("Read from").selectOption("");
  await field("Factory").fill(FACTORY);
  await dashboard.click("Look up its events");
  await dashboard.click("pool in deploy");
  const { children } = await startWatching();
  assert.deepEqual([children.event, children.path], ["deploy", "data.value"]);

  node.emit(FACTORY, "swap");
  await reloadWhen((source) => source.children.warning);
  await shows("#state", "Up to date, with a warning");
  node.emit(FACTORY, "deploy");
  await reloadWhen((source) => source.children.count === 1);
  await shows("#children", "Announced");
  await dashboard.click("Add children");
  await field("Contract addresses").fill(CONTRACT);
  await dashboard.click("Follow them");
  await dashboard.toast(/Added 1 child\./);
  await dashboard.checkPage("source-factory");
  await page.getByRole("row", { name: "Added by hand" }).getByRole("button", { name: "Copy" }).click();
  await dashboard.toast("Copied.");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), CONTRACT);
  await page.getByRole("row", { name: "Added by hand" }).getByRole("button", { name: "Remove" }).click();
  await dashboard.confirm();
  await shows("#children", "1 of at most 10,000");

  await dashboard.click("Edit");
  await dashboard.click("Aquarius");
  await field("Announcing event").fill("deploy");
  assert.equal((await saveChanges()).children.path, "data.value.0");
});

test("a factory's source is turned into a contract's, and back", async () => {
  const isFactory = dashboard.page.getByLabel("Follow the contracts that it announces");
  await dashboard.click("Edit");
  await isFactory.uncheck();
  assert.equal((await saveChanges()).children, null);

  await dashboard.click("Edit");
  await isFactory.check();
  await dashboard.click("Look up its events");
  await dashboard.click("pool in deploy");
  await dashboard.checkPage("source-edit-factory");
  const { children } = await saveChanges();
  assert.deepEqual([children.event, children.path], ["deploy", "data.value"]);
});

test("an account and a list are watched, and their sources deleted", async () => {
  await dashboard.open("/dashboard/sources/new?kind=account");
  await field("Account").fill(ACCOUNT);
  await dashboard.page.getByLabel("mint").check();
  const ofAccount = await startWatching();
  assert.deepEqual([ofAccount.account, ofAccount.events], [ACCOUNT, ["mint"]]);
  assert.deepEqual(ofAccount.header_names, ["X-Api-Key", "X-Team"], "it has the first source's RPC");
  await deleteSource();

  await dashboard.bellhook.post("/lists/deposits", { add: [ACCOUNT] });
  await dashboard.open("/dashboard/lists/deposits");
  await dashboard.click("Watch its accounts");
  const ofList = await startWatching();
  assert.deepEqual([ofList.list, ofList.events], ["deposits", null]);
  await dashboard.open("/dashboard/sources");
  assert.equal(await dashboard.page.locator("tbody tr").count(), 3);
  await dashboard.checkPage("sources");
});
