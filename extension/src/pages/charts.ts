/** The report's charts. */

import type { Roofline, Sweep, SweepPoint } from "../protocol";
import { byteRate, count, duration, flopRate, percent, roughDuration } from "../wording";
import { type Content, type Html, html, note } from "./html";
import { Plot, type Point } from "./plot";

export function bar(share: number, isMarked: boolean): Html {
  const width = Number.isFinite(share) ? Math.min(Math.max(100 * share, 0.5), 100) : 0;
  return html`<svg class="bar" aria-hidden="true"><rect class="${isMarked ? "marked" : "plain"}"
width="${width.toFixed(1)}%" height="100%" rx="2"/></svg>`;
}

export function rooflineChart({ unit, peakGflops, peakGbPerS, intensity, gflops, evidence }: Roofline): Content {
  if (!intensity || !gflops)
    return note("A roofline needs a kernel that moves data and does floating-point arithmetic.");
  const ridge = peakGflops / peakGbPerS;
  const roofAt = (x: number): Point => [x, Math.min(peakGflops, x * peakGbPerS)];
  const [least, most] = [Math.min(intensity / 2, ridge / 20), Math.max(intensity * 2, ridge * 10)];
  const plot = new Plot(
    { title: "FLOP per byte of memory", values: [least, most], label: count },
    { title: "GFLOP/s", values: [gflops / 1.5, roofAt(least)[1] / 2, Math.max(gflops, 2 * peakGflops)], label: count },
  );
  const [left, right] = plot.x.range;
  const start = Math.max(left, plot.y.range[0] / peakGbPerS);
  const kernel: Point = [intensity, gflops];
  const rate = `${evidence === "forecast" ? "≈ " : ""}${flopRate(gflops)}`;
  const roof = intensity < ridge ? `memory roof (${byteRate(peakGbPerS)})` : `${unit} roof`;
  const share = percent(gflops / roofAt(intensity)[1]);
  const summary = `${rate} (${evidence}) at ${count(intensity)} FLOP per byte: ${share} of the ${roof}.`;
  const marks = [
    plot.line("roof", [start, ridge, right].map(roofAt)),
    plot.line("gap", [kernel, roofAt(intensity)]),
    plot.label([right, peakGflops], `${unit} peak, ${flopRate(peakGflops)}`, 7),
    plot.label(roofAt(start), `memory, ${byteRate(peakGbPerS)}`, -10),
    plot.dot("current", kernel, summary),
    plot.label(kernel, "this kernel", -12),
  ];
  return [plot.draw(`Roofline. ${summary}`, marks), note(summary)];
}

export function sweepChart(sweep: Sweep | null): Content {
  const points = sweep?.points.filter(({ x, lowUs }) => x > 0 && lowUs > 0) ?? [];
  if (!sweep || !points.length) return note("This kernel has no size that can be varied.");
  const times = points.flatMap(({ lowUs, highUs, measuredUs }) => [lowUs, highUs, measuredUs || lowUs]);
  const plot = new Plot(
    { title: sweep.name, values: points.map(({ x }) => x), label: count },
    { title: "Time", values: times, label: duration },
  );
  const along = (key: "us" | "lowUs" | "highUs") => points.map((point): Point => [point.x, point[key]]);
  const marks = [
    plot.line("band", [...along("lowUs"), ...along("highUs").reverse()]),
    plot.line("trend", along("us")),
    points.map((point) => sizeMarks(plot, point)),
  ];
  const hasMeasured = points.some(({ measuredUs }) => measuredUs);
  return [
    plot.draw(`Forecast time against ${sweep.name}. The figures follow.`, marks),
    note(`Forecasts, with their 90% interval.${hasMeasured ? " Green dots are measurements." : ""}`),
    html`<details><summary>Figures</summary><table>
<tr><th>Size</th><th>Forecast</th><th>90% interval</th>${hasMeasured && html`<th>Measured</th>`}</tr>
${points.map(sizeRow)}</table></details>`,
  ];
}

function forecastText({ us, unsure }: SweepPoint): string {
  return `${unsure ? "≈?" : "≈"} ${roughDuration(us)}`;
}

function sizeMarks(plot: Plot, point: SweepPoint): Content {
  const { x, us, sizeText, measuredUs, isCurrent } = point;
  return [
    plot.dot(isCurrent ? "current" : "forecast", [x, us], `${sizeText}: ${forecastText(point)}`),
    isCurrent && plot.label([x, us], forecastText(point), 8),
    !!measuredUs && plot.dot("measured", [x, measuredUs], `${sizeText}: measured ${duration(measuredUs)}`),
  ];
}

function sizeRow(point: SweepPoint): Html {
  const { sizeText, lowUs, highUs, measuredUs } = point;
  return html`<tr><td>${sizeText}</td><td class="figure">${forecastText(point)}</td>
<td>${roughDuration(lowUs)} to ${roughDuration(highUs)}</td>${!!measuredUs && html`<td class="figure">${duration(measuredUs)}</td>`}</tr>`;
}
