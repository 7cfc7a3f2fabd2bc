// Fetches a piece of HTML that the server renders, and shows it in the page.
//
// An element with data-fragment="METHOD /path" sends the controls of its form as JSON. A GET sends
// none of them, because a form may hold secrets and proxies log URLs.
//   <button data-into="id">  shows the answer in that element when it is clicked
//   data-on="load"           replaces the element with the answer, which may hold another like it
//   data-on="timer"          does the same after two seconds, and keeps trying if it fails

import { request, urlOf } from "./api.js";
import { toBody } from "./body.js";
import { controlsOf } from "./controls.js";
import { createElement, findAll, on, sleep } from "./dom.js";
import { describe } from "./errors.js";
import { finishUpdate, parseHtml, UPDATED } from "./html.js";
import { untilClickEnds } from "./in_use.js";
import { showUpdateProblem } from "./live.js";
import { morphChildren } from "./morph.js";

const TIMER_MS = 2_000;

/**
 * The latest request for each target, so that a slow answer cannot replace a later one.
 * @type {WeakMap<Element, unknown>}
 */
const latestRequests = new WeakMap();

/** @type {WeakSet<Element>} */
const started = new WeakSet();

export function startFragments() {
  on("click", "button[data-fragment]", (button) => {
    const target = document.getElementById(button.dataset.into ?? "");
    if (target && !target.ariaBusy) fill(target, () => fetchFor(button));
  });
  document.addEventListener(UPDATED, startNewFragments);
}

/**
 * Shows the answer, or else the problem, in `target`.
 * @param {HTMLElement} target
 * @param {string} route such as "POST /path"
 * @param {string} [body]
 */
export function loadFragment(target, route, body) {
  const [method, path] = route.split(" ");
  return fill(target, () => request(method, path, { body }));
}

/**
 * @param {HTMLElement} target
 * @param {ParentNode} content
 */
export function showFragment(target, content) {
  // The page that the server sends has nothing here, and must not empty it.
  target.toggleAttribute("data-keep", true);
  morphChildren(target, content);
  finishUpdate();
}

function startNewFragments() {
  for (const element of findAll(document, "[data-fragment][data-on]")) {
    if (started.has(element)) continue;
    started.add(element);
    if (element.dataset.on === "load") {
      replace(element);
    } else {
      replaceLater(element);
    }
  }
}

/** @param {HTMLElement} element */
function fetchFor(element) {
  const [method, path] = (element.dataset.fragment ?? "").split(" ");
  if (method === "GET") return request(method, urlOf(path));

  const form = element.closest("form");
  return request(method, path, { body: toBody(form ? controlsOf(form) : []) });
}

/**
 * @param {HTMLElement} target
 * @param {() => ReturnType<typeof request>} fetchHtml
 */
async function fill(target, fetchHtml) {
  latestRequests.set(target, fetchHtml);
  target.ariaBusy = "true";
  const content = new DocumentFragment();
  try {
    content.append(parseHtml(await fetchHtml()));
  } catch (error) {
    content.append(createProblem(error));
  }
  if (latestRequests.get(target) !== fetchHtml) return;
  target.ariaBusy = null;
  showFragment(target, content);
}

/** @param {HTMLElement} element */
async function replace(element) {
  try {
    element.replaceWith(parseHtml(await fetchFor(element)));
    finishUpdate();
  } catch (error) {
    const retry = createElement("button", { type: "button" }, "Try again");
    retry.addEventListener("click", () => replace(element), { once: true });
    const place = element.querySelector("td") ?? element;
    place.replaceChildren(createProblem(error), retry);
  }
}

/** @param {HTMLElement} element */
async function replaceLater(element) {
  while (element.isConnected) {
    await sleep(TIMER_MS);
    if (document.hidden) continue;
    const { fragment } = element.dataset;
    try {
      const content = parseHtml(await fetchFor(element));
      await untilClickEnds();
      // An update of the whole page may have pointed the element elsewhere meanwhile.
      if (element.dataset.fragment !== fragment) continue;
      element.replaceWith(content);
      finishUpdate();
    } catch (error) {
      showUpdateProblem(/** @type {import("./api.js").Problem} */ (error));
    }
  }
}

/** @param {unknown} error */
function createProblem(error) {
  return createElement("p", { class: "fragment-error", role: "status" }, describe(error));
}
