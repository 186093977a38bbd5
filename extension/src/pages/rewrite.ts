/** What the user needs to know to accept a rewrite. */

import type { Rewrite } from "../protocol";
import { fileName, fullSentence, sentence } from "../wording";
import { commandLink, type Html, html, list, section } from "./html";
import { stepList } from "./steps";

/** `edited` has the URIs of the files that no longer hold what the rewrite was made from. */
export function rewritePage(rewrite: Rewrite, edited: readonly string[] = []): Html {
  const { conditions, files } = rewrite;
  const names = files.map(({ uri }) => fileName(uri)).join(", ");
  const assumptions = conditions.length
    ? html`<div class="warning">${list(conditions.map(fullSentence))}</div>`
    : html`<p>None beyond the original's.</p>`;
  return html`<header class="pinned">
<h1>${sentence(rewrite.headlineText)}</h1>
<nav>
${!edited.length && html`<a class="button" href="${commandLink("acceptRewrite")}">Accept</a>`}
<a class="button secondary" href="${commandLink("discardRewrite")}">Discard</a>
</nav>
</header>
${edited.length > 0 && editedWarning(edited)}
${files.length > 1 && html`<p class="warning">This changes ${files.length} files, each in a tab above: ${names}.</p>`}
<div class="columns"><div>
${conditions.length > 0 && section("Assumptions", assumptions)}
${rewrite.kernelsText && section("Kernels", list(rewrite.kernelsText))}
${rewrite.steps.length > 0 && section("Steps", stepList(rewrite.steps))}
</div><div>
${section("Evidence", list([gainEvidence(rewrite), rewrite.verificationText, rewrite.numericsText, ...rewrite.notes]))}
${conditions.length === 0 && section("Assumptions", assumptions)}
</div></div>`;
}

function editedWarning(edited: readonly string[]): Html {
  return html`<p class="warning" role="alert">${edited.map(fileName).join(", ")} changed after the search.
Undo that to accept this rewrite, or discard it and run Optimize again.</p>`;
}

function gainEvidence({ evidence, unsure, kind }: Rewrite): string {
  const subject = kind === "port" ? "The kernel time" : "The gain";
  if (evidence === "measured") return `${subject} was measured on this machine's GPU.`;
  return `${subject} is ${unsure ? "an unsure" : "a"} forecast, not a measurement.`;
}
