// The forms that add and edit a source: builds their bodies, and looks up the contract's spec.

import { Problem } from "./shared/api.js";
import { bodyBuilders, toBody } from "./shared/body.js";
import { controlsOf } from "./shared/controls.js";
import { on } from "./shared/dom.js";
import { clearErrors, showError } from "./shared/errors.js";
import { loadFragment } from "./shared/fragments.js";

const WHOLE_CONTRACT_NAME = /^(C[A-Z2-7]{55}|XLM|\w+:G[A-Z2-7]{55})$/;
const HEADER_LINE = /^(?<name>[^:\s]+)\s*:\s*(?<value>.+)$/;
/** An event's name alone makes fields of the members of its value. */
const FIELD_NAME_LINE = /^(?:(?<event>.+)\.(?<name>\w+)\s*=\s*(?<path>\S+)|(?<eventAlone>[^=.]+))$/;
const LOOK_UP_FIELDS = ["contract", "network", "rpc_url", "headers"];

const form = /** @type {HTMLFormElement} */ (document.getElementById("source-form"));
if (form) {
  bodyBuilders.set(form, () => buildBody(controlsOf(form)));
  on("click", "[data-child-event]", fillChildRule);
  on("click", "[data-look-up]", lookUpSpec);
  on("input", "[name=contract], [name=network], [name=rpc_of]", lookUpSpecIfPossible);
  // The address may have been pasted before this script loaded.
  lookUpSpecIfPossible();
}

/** @param {string} name */
function control(name) {
  return /** @type {HTMLInputElement} */ (form.querySelector(`[name="${name}"]`));
}

/** @param {import("./shared/controls.js").Control[]} controls */
function buildBody(controls) {
  const changesOnly = "changesOnly" in form.dataset;
  // The choice of an existing source's RPC goes in the query.
  const { rpc_of: _, is_factory: isFactory, ...body } = JSON.parse(toBody(controls, { changesOnly }));
  if (isFactory === false) body.children = null;
  // The API takes a rule whole, even if only half of it has changed.
  body.children &&= { event: control("children.event").value, path: control("children.path").value };
  if (body.events?.length === 0) body.events = null;
  body.headers &&= parseHeaders(body.headers);
  body.field_names &&= parseFieldNames(body.field_names);
  return JSON.stringify(body);
}

/** @param {string} text */
function parseHeaders(text) {
  const problem = new Problem("Write each header as its name, a colon and its value.", { field: "headers" });
  const lines = parseLines(text, HEADER_LINE, problem);
  return Object.fromEntries(lines.map(({ name, value }) => [name, value]));
}

/** @param {string} text */
function parseFieldNames(text) {
  const problem = new Problem("Write each line like this: add_pool.pool = data.value.0", { field: "field_names" });
  const pathsByEvent = Object.create(null);
  for (const { event, name, path, eventAlone } of parseLines(text, FIELD_NAME_LINE, problem)) {
    if (eventAlone) pathsByEvent[eventAlone] ??= {};
    else pathsByEvent[event] = { ...pathsByEvent[event], [name]: path };
  }
  return pathsByEvent;
}

/**
 * Returns the named groups of each line that is not blank.
 * @param {string} text
 * @param {RegExp} pattern
 * @param {Problem} problem is thrown if a line does not match
 */
function parseLines(text, pattern, problem) {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  return lines.map((line) => {
    const groups = line.trim().match(pattern)?.groups;
    if (!groups) throw problem;
    return groups;
  });
}

/** @param {HTMLElement} button */
function fillChildRule(button) {
  control("children.event").value = button.dataset.childEvent ?? "";
  control("children.path").value = button.dataset.childPath ?? "";
  clearErrors(form);
}

/** Typing in the RPC's URL starts no look-up, because half of a URL may be another's host. */
function lookUpSpecIfPossible() {
  if (WHOLE_CONTRACT_NAME.test(control("contract")?.value.trim() ?? "")) lookUpSpec();
}

function lookUpSpec() {
  const target = /** @type {HTMLElement} */ (document.getElementById("spec"));
  const controls = controlsOf(form).filter(({ name }) => LOOK_UP_FIELDS.includes(name));
  try {
    const route = `${target.dataset.specRoute}&rpc_of=${control("rpc_of")?.value ?? ""}`;
    loadFragment(target, route, buildBody(controls));
  } catch (error) {
    showError(form, error);
  }
}
