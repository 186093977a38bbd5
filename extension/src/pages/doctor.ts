/** What doctor found. */

import type { Checkup, Status } from "../protocol";
import { modelName, sentence } from "../wording";
import { commandLink, type Content, type Html, html, note, prose } from "./html";

// The command line does not know the editor's model, and the extension does not train.
const NOT_FOR_THE_EDITOR = ["model", "training"];

export function doctorPage(checkups: readonly Checkup[], model: Status["model"], python: string): Html {
  const rows = checkups
    .filter(({ part }) => !NOT_FOR_THE_EDITOR.includes(part))
    .map(({ part, ok, found, remedy }) => row(part, ok, prose(remedy ? `${found}: ${remedy}` : found)));
  const choose = html`${modelName(model)}. <a href="${commandLink("chooseModel")}">Choose or download a model</a>`;
  return html`<h1>What warpwise found on this machine</h1>
<table class="facts">
${rows}
${row("model", model.state === "ready", choose)}
${row("Python", true, html`<code>${python}</code>`)}
</table>
${note("Forecasts and Optimize need neither a GPU nor a model.")}`;
}

function row(part: string, ok: boolean, finding: Content): Html {
  const mark = html`<span class="${ok ? "good" : "lacking"}" role="img" aria-label="${ok ? "Fine" : "Lacking"}">${ok ? "✓" : "✗"}</span>`;
  return html`<tr><th scope="row">${mark} ${part === "gpu" ? "GPU" : sentence(part)}</th><td>${finding}</td></tr>`;
}
