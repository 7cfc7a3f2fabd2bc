// Tests how a page loads pieces of HTML, as its previews and searches do.
import assert from "node:assert/strict";
import { test } from "node:test";
import { useDashboard } from "./harness.mjs";

const dashboard = useDashboard();

/** Adds HTML to a page that is not live, and lets `answer` handle its requests to /fragment. */
async function openWith(html, answer) {
  const { page } = dashboard;
  await page.unrouteAll();
  await page.route((url) => url.pathname === "/fragment", answer);
  await dashboard.open("/dashboard/archive");
  await page.locator("main").evaluate((main, added) => {
    main.insertAdjacentHTML("beforeend", added);
    document.dispatchEvent(new Event("bellhook:updated"));
  }, html);
}

/** Asks for a fragment as a page's own script does, and does not wait for the answer. */
function loadPreview(word) {
  return dashboard.page.evaluate(async (body) => {
    const pageScript = document.querySelector("script[type=module]").src;
    const { loadFragment } = await import(new URL("shared/fragments.js", pageScript));
    loadFragment(document.getElementById("preview"), "POST /fragment", body);
  }, JSON.stringify({ word }));
}

test("a slow answer does not replace a later one", async () => {
  const { page } = dashboard;
  const slowRoute = Promise.withResolvers();
  await openWith(`<div id="preview"></div>`, (route) => {
    const { word } = route.request().postDataJSON();
    return word === "slow" ? slowRoute.resolve(route) : route.fulfill({ body: `<p>Saw ${word}</p>` });
  });
  await loadPreview("slow");
  const route = await slowRoute.promise;
  await loadPreview("quick");
  await page.getByText("Saw quick").waitFor();

  const finished = page.waitForEvent("requestfinished", (request) => request === route.request());
  await route.fulfill({ body: "<p>Saw slow</p>" });
  await finished;
  await page.evaluate(() => new Promise((resolve) => requestIdleCallback(resolve)));
  assert.equal(await page.locator("#preview").innerText(), "Saw quick");
});

test("a search that fails says so, and goes on from there when it is tried again", async () => {
  const { page } = dashboard;
  const answers = [
    { body: `<p>First find</p><div data-fragment="GET /fragment?cursor=2" data-on="load"></div>` },
    { status: 503, json: { error_code: "SERVICE_UNAVAILABLE", message: "storage is unavailable" } },
    { body: "<p>Last find</p>" },
  ];
  const cursors = [];
  await openWith(`<div data-fragment="GET /fragment?cursor=1" data-on="load"></div>`, (route) => {
    cursors.push(new URL(route.request().url()).searchParams.get("cursor"));
    return route.fulfill(answers.shift());
  });
  await page.getByText("Storage is unavailable.").waitFor();
  await dashboard.click("Try again");
  await page.getByText("Last find").waitFor();
  await page.getByText("First find").waitFor();
  assert.deepEqual(cursors, ["1", "2", "2"]);
});
