/** The kernel report. */

import type { Report } from "../protocol";
import { fileName, percent, sentence } from "../wording";
import { bar, rooflineChart, sweepChart } from "./charts";
import { commandLink, type Content, type Html, html, list, note, prose, section } from "./html";
import { stepList } from "./steps";

export function waitingPage(): Html {
  return html`<p class="quiet" role="status">Forecasting the kernel at several sizes…</p>`;
}

export function reportPage(report: Report | undefined, problem?: string): Html {
  const lead = report ? "This report is out of date" : "There is no report";
  const warning = problem && html`<p class="warning" role="alert">${lead}: ${prose(problem)}</p>`;
  if (!report) return html`${warning}`;
  return html`${warning}<header>
<div><h1><code>${report.instance}</code></h1><p class="headline">${report.headlineText}</p>${note(report.sizeText)}</div>
<nav><a class="button" href="${commandLink("optimizeKernel", report.target)}">Optimize</a></nav>
</header>
<div class="columns">
${section("Roofline", rooflineChart(report.roofline))}
${section("Time by resource", resources(report))}
${section("Costliest lines", costliestLines(report))}
${section("Time against size", sweepChart(report.sweep))}
${section("Measurements", history(report))}
${section("Last search", lastSearch(report))}
</div>
${section("Details", facts(report))}`;
}

function resources({ resources }: Report): Content {
  const longest = Math.max(...resources.map(({ us }) => us));
  const rows = resources.map(
    ({ name, us, text, isLimit }) =>
      html`<tr><th scope="row">${sentence(name)}${isLimit && html` <span class="badge">limit</span>`}</th>
<td class="wide">${bar(us / longest, isLimit)}</td><td class="figure">${text}</td></tr>`,
  );
  return [html`<table>${rows}</table>`, note("Rough forecasts of the time that each would take alone.")];
}

function costliestLines({ lines, target }: Report): Content {
  if (!lines.length) return note("No line stands out.");
  const items = lines.map(({ uri, line, share, source }, index) => {
    const place = uri === target.uri ? `Line ${line}` : `${fileName(uri)}:${line}`;
    return html`<li><a href="${commandLink("revealSource", uri, line)}" title="Go to ${fileName(uri)}:${line}">
<span>${place}</span>${bar(share, index === 0)}<span class="figure">${percent(share)}</span><code>${source}</code></a></li>`;
  });
  return [html`<ul class="lines">${items}</ul>`, note("Shares of the forecast time.")];
}

function history({ history, device }: Report): Content {
  if (!history.length) return note(`None on ${device} yet. With a GPU, Benchmark and each save add one.`);
  const longest = Math.max(...history.map(({ us }) => us));
  const rows = history.map(({ at, us, text, isCurrent }) => {
    const when = new Date(1000 * at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    return html`<tr><th scope="row">${when}${isCurrent && html` <span class="badge">this code</span>`}</th>
<td class="wide">${bar(us / longest, isCurrent)}</td><td class="figure">${text}</td></tr>`;
  });
  return [html`<table>${rows}</table>`, note(`Measured on ${device}, the newest first.`)];
}

function lastSearch({ lastSearch }: Report): Content {
  if (!lastSearch) return note("This kernel has not been optimized since the server started.");
  const { headlineText, outcome, candidates, steps, notes } = lastSearch;
  return [
    html`<p>${prose(sentence(headlineText))}</p>`,
    stepList(steps),
    list(notes),
    note(`Candidates tried: ${candidates}. Outcome: ${outcome}.`),
  ];
}

function facts({ facts }: Report): Html {
  const rows = facts.map(({ label, text }) => html`<tr><th scope="row">${label}</th><td>${prose(text)}</td></tr>`);
  return html`<table class="facts">${rows}</table>`;
}
