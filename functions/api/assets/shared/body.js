// Turns a form's controls into a JSON body.
//
// A control's data-as says how its value is sent: as a list, numbers, json, a time, a minute, or the time that is
// so many seconds-ago. Controls with data-as="choice" and the same name make one list together. Of other
// controls with the same name, the last that has a value is sent. The name "a.b" is the member b of a.
//   data-items  the items that a list started with, as JSON
//   data-empty  the JSON to send for an empty control, in place of null

/** @import { Control } from "./controls.js" */
import { Problem } from "./api.js";
import { isTickable, wasEdited } from "./controls.js";
import { problemWithLocalTime } from "./times.js";

/**
 * Forms whose own script builds their body.
 * @type {WeakMap<HTMLFormElement, () => string>}
 */
export const bodyBuilders = new WeakMap();

/**
 * @param {Control[]} controls
 * @param {{changesOnly?: boolean}} [options] With `changesOnly`, an emptied control is sent as
 *   null, which clears its field. Otherwise an empty control is left out.
 */
export function toBody(controls, { changesOnly = false } = {}) {
  const named = controls.filter((control) => control.name);
  /** @type {Member[]} */
  const members = [];
  for (const [name, group] of Map.groupBy(named, (control) => control.name)) {
    if (changesOnly && !group.some(wasEdited)) continue;
    const json = groupToJson(group);
    if (changesOnly || json !== "null") members.push({ path: name.split("."), json });
  }
  return toObject(members);
}

/** @typedef {{path: string[], json: string}} Member */

/**
 * @param {Member[]} members
 * @returns {string}
 */
function toObject(members) {
  const texts = [];
  for (const [name, group] of Map.groupBy(members, ({ path }) => path[0])) {
    const inner = group.map(({ path, json }) => ({ path: path.slice(1), json }));
    const value = inner[0].path.length === 0 ? inner[0].json : toObject(inner);
    texts.push(`${JSON.stringify(name)}:${value}`);
  }
  return `{${texts.join(",")}}`;
}

/** @param {Control[]} controls */
export function toQuery(controls) {
  const filled = controls.filter((control) => control.name && hasValue(control));
  return new URLSearchParams(filled.map((control) => [control.name, control.value.trim()]));
}

/** @param {Control} control */
function hasValue(control) {
  return isTickable(control) ? control.checked : control.value.trim() !== "";
}

/** @param {Control[]} group the controls that share a name */
function groupToJson(group) {
  const [first] = group;
  const filled = group.filter(hasValue);
  if (first.dataset.as === "choice") {
    const items = filled.flatMap((control) => (isTickable(control) ? [control.value] : itemsOf(control)));
    return JSON.stringify([...new Set(items)]);
  }
  if (first.type === "checkbox") return String(hasValue(first));
  if (filled.length > 0) return toJson(filled[filled.length - 1]);
  return first.dataset.empty ?? (first.dataset.as === "numbers" ? "[]" : "null");
}

/**
 * JSON that a user typed is passed on unchanged, so that large numbers keep their digits.
 * @param {Control} control
 */
function toJson(control) {
  if (control.type === "number") return String(Number(control.value));
  switch (control.dataset.as) {
    case "list":
      return JSON.stringify(linesOf(control));
    case "numbers":
      return JSON.stringify(itemsOf(control).map((item) => toWholeNumber(control, item)));
    case "time":
      return JSON.stringify(toDate(control));
    case "minute":
      return toMinute(toDate(control));
    case "seconds-ago":
      // A whole minute keeps the body the same when a request is sent again at once.
      return toMinute(new Date(Date.now() - Number(control.value) * 1000));
    case "json":
      return checkedJson(control);
    default:
      return JSON.stringify(control.value);
  }
}

/**
 * Splits a list at line breaks. An item may contain a comma, so a comma splits only between URLs or
 * after a Stellar address.
 * @param {Control} control
 */
function linesOf(control) {
  const items = [];
  for (const line of control.value.split("\n")) {
    const separator = /^\s*https?:/.test(line) ? /,(?=\s*https?:)/ : /(?<=[A-Z2-7]{56}) *,/;
    items.push(...line.split(separator));
  }
  return items.map((item) => item.trim()).filter((item) => item !== "");
}

/**
 * Splits a list at commas and line breaks. An item that the control started with is kept whole,
 * even if it contains a comma.
 * @param {Control} control
 */
function itemsOf(control) {
  const initialItems = /** @type {string[]} */ (JSON.parse(control.dataset.items ?? "[]"));
  const itemsWithCommas = initialItems.filter((item) => item.includes(",") && control.value.includes(item));
  let rest = control.value;
  for (const item of itemsWithCommas) rest = rest.replace(item, "");
  const otherItems = rest.split(/[,\n]/).map((item) => item.trim());
  return [...itemsWithCommas, ...otherItems.filter((item) => item !== "")];
}

/**
 * @param {Control} control
 * @param {string} item
 */
function toWholeNumber(control, item) {
  if (/^\d+$/.test(item)) return Number(item);
  throw new Problem("Enter whole numbers, with commas between them.", { field: control.name });
}

/** @param {Control} control */
function toDate(control) {
  const message = problemWithLocalTime(control.value);
  if (message) throw new Problem(message, { field: control.name });
  return new Date(control.value);
}

/**
 * A time without seconds stands for its whole minute.
 * @param {Date} date
 */
function toMinute(date) {
  return JSON.stringify(`${date.toISOString().slice(0, 16)}Z`);
}

/** @param {Control} control */
function checkedJson(control) {
  try {
    JSON.parse(control.value);
  } catch {
    throw new Problem("This is not valid JSON. Check its quotes, commas and brackets.", { field: control.name });
  }
  return control.value;
}
