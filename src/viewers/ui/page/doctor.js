// What `sidelock doctor` finds, the worst first.

import { html } from "./dom.js";
import { state, table, verdict } from "./parts.js";
import { count } from "./words.js";

/** @import { Column } from "./parts.js" */

/** @typedef {{severity: string, subject: string, detail: string, fix: string}} Finding */
/** @typedef {{sidecar: string, findings: Finding[]}} Checkup */

const WORST_FIRST = ["error", "warning", "unknown", "ok"];

/** @type {Column<Finding>[]} */
const COLUMNS = [
  { title: "Result", style: "mode", cell: ({ severity }) => state(severity) },
  { title: "Check", style: "wide", cell: ({ subject }) => subject },
  {
    title: "Detail",
    cell: ({ detail, fix }) => [detail, fix && html("p.fix", {}, html("b", {}, "To fix: "), fix)],
  },
];

export const title = () => "Doctor";

/** @param {Checkup} checkup */
export function render({ findings }) {
  /** @param {Finding} finding */
  const rank = ({ severity }) => WORST_FIRST.indexOf(severity);
  const sorted = findings.toSorted((a, b) => rank(a) - rank(b));
  return [summary(findings), table("Findings", COLUMNS, sorted)];
}

/** @param {Finding[]} findings */
export function problems(findings) {
  const errors = findings.filter(({ severity }) => severity === "error");
  return { errors, warnings: findings.filter(({ severity }) => severity === "warning") };
}

/** @param {Finding[]} findings */
function summary(findings) {
  const { errors, warnings } = problems(findings);
  const scope = "The checks cover this sidecar and its etcd.";
  if (errors.length)
    return verdict("bad", count(errors.length, "check fails", "checks fail"), scope);
  if (warnings.length) {
    return verdict("warning", `Locks work, with ${count(warnings.length, "warning")}`, scope);
  }
  return verdict("good", "Every check passes", scope);
}
