import assert from "node:assert/strict";
import { test } from "node:test";

import { listingLines } from "../src/listingText";
import { rooflineChart, sweepChart } from "../src/pages/charts";
import { doctorPage } from "../src/pages/doctor";
import { commandLink, type Content, html, page } from "../src/pages/html";
import { reportPage } from "../src/pages/report";
import { rewritePage } from "../src/pages/rewrite";
import type { Listings, Report, Rewrite, Roofline, SweepPoint } from "../src/protocol";
import { count, duration, fileName, roughDuration, withoutIcons, withoutLinks } from "../src/wording";

const TEXT = `"'><script>\`<script>\`</code>&lt;`;
const URI = `file:///${encodeURIComponent("a<script>.cu")}`;
const TARGET = { uri: URI, kernel: TEXT, line: 1 };
const STEPS = [{ description: TEXT, why: TEXT, gainText: TEXT }];
const ROOFLINE: Roofline = {
  unit: TEXT,
  peakGflops: 60_000,
  peakGbPerS: 4000,
  intensity: 1,
  gflops: 1000,
  evidence: "forecast",
};
const REWRITE: Rewrite = {
  target: TARGET,
  headlineText: TEXT,
  evidence: "forecast",
  unsure: false,
  files: [URI, URI].map((uri) => ({ uri, before: "", after: "" })),
  steps: STEPS,
  verificationText: TEXT,
  numericsText: TEXT,
  conditions: [TEXT],
  notes: [TEXT],
};
const REPORT: Report = {
  target: TARGET,
  instance: TEXT,
  device: TEXT,
  headlineText: TEXT,
  sizeText: TEXT,
  facts: [{ label: TEXT, text: TEXT }],
  roofline: ROOFLINE,
  resources: [{ name: TEXT, us: 1, text: TEXT, isLimit: true }],
  lines: [{ uri: URI, line: 3, share: 1, source: TEXT }],
  sweep: { name: TEXT, points: [point(1, 1)] },
  history: [{ at: 0, us: 1, text: TEXT, isCurrent: true }],
  lastSearch: { headlineText: TEXT, outcome: TEXT, candidates: 1, notes: [TEXT], steps: STEPS },
};

function point(x: number, us: number): SweepPoint {
  return { x, us, lowUs: us / 2, highUs: us * 2, sizeText: TEXT, unsure: false, measuredUs: us, isCurrent: true };
}

function markup(content: Content): string {
  return html`${content}`.markup;
}

function assertDrawnInside(chart: string): void {
  const places = [...chart.matchAll(/(?:points="| )([^ ",]+),([^ "]+)(?=[ "].*\/>)|cx="(.+?)" cy="(.+?)"/g)];
  assert.ok(places.length >= 3);
  for (const [, ...found] of places) {
    const [x = NaN, y = NaN] = found.filter(Boolean).map(Number);
    assert.ok(x >= 52 && x <= 424 && y >= 24 && y <= 182, `${x}, ${y}`);
  }
  assert.ok((chart.match(/class="grid"/g)?.length ?? 0) >= 4);
}

test("text stays text in every page", () => {
  const checkups = [{ part: TEXT, ok: false, found: TEXT, remedy: TEXT }];
  const doctor = doctorPage(checkups, { state: "ready", path: TEXT }, TEXT);
  for (const body of [reportPage(REPORT, TEXT), rewritePage(REWRITE, [URI]), doctor]) {
    const whole = page(TEXT, body, "page.css", "https://editor");
    assert.doesNotMatch(whole, /<script|"'|&lt;/);
    assert.match(whole, /&#60;script&#62;/);
    assert.match(whole, /Content-Security-Policy" content="default-src &#39;none&#39;; style-src https:\/\/editor;/);
  }
});

test("text stays text in notifications and labels", () => {
  assert.equal(withoutLinks("a[i](command:x)"), "a[i] (command:x)");
  assert.equal(withoutIcons("$(bug).gguf"), "\\$(bug).gguf");
});

test("a link's arguments survive being decoded once or twice", () => {
  const uri = "file:///a%20b%22%23/100%25.cu";
  const once = decodeURIComponent(commandLink("revealSource", uri, 3).split("?")[1] ?? "");
  assert.deepEqual(JSON.parse(once), [uri, 3]);
  assert.deepEqual(JSON.parse(decodeURIComponent(once)), [uri, 3]);
});

test("the roofline says which roof is above the kernel, and whether it is a forecast", () => {
  assert.match(markup(rooflineChart(ROOFLINE)), /≈ 1 TFLOP\/s \(forecast\).* 25% of the memory roof \(4 TB\/s\)/);
  const dense = { ...ROOFLINE, unit: "FP64", intensity: 99, gflops: 6000, evidence: "measured" } as const;
  assert.match(markup(rooflineChart(dense)), />6 TFLOP\/s \(measured\).* 10% of the FP64 roof/);
  assert.doesNotMatch(markup(rooflineChart({ ...ROOFLINE, intensity: null, gflops: 0 })), /<svg/);
});

test("marks stay inside their plots at any scale", () => {
  const scales = [1e-4, 0.03, 1, 15, 700, 1e6];
  for (const one of scales) {
    for (const other of scales) {
      assertDrawnInside(markup(rooflineChart({ ...ROOFLINE, intensity: one, gflops: other })));
      assertDrawnInside(markup(sweepChart({ name: "n", points: [point(1, one), point(1 + other, other)] })));
    }
  }
  assert.doesNotMatch(markup(sweepChart({ name: "n", points: [point(0, 1)] })), /<svg/);
});

test("assumptions come first in a review, and an unsure gain says so", () => {
  assert.match(rewritePage({ ...REWRITE, unsure: true }).markup, /Assumptions.*Steps.*an unsure forecast/s);
  assert.match(rewritePage({ ...REWRITE, conditions: [], evidence: "measured" }).markup, /was measured.*None beyond/s);
});

test("a file is named alike from a Windows URI and an untitled one", () => {
  assert.deepEqual(["file:///c%3A/Zo%C3%AB/a%20b.cu", "untitled:Untitled-1"].map(fileName), ["a b.cu", "Untitled-1"]);
});

test("a listing's instructions are lined up, and lose nothing", () => {
  const texts = ["\tmov.u32 \t%r1, 0;", "\t@%p4 bra \t$L1;", "$L1:", "\t.reg .f32 \t%f<9>;", "\tret;"];
  const sass = ["        /*0170*/              @!P0 BRA `(.L_x_1) ;", "        /*0180*/                   EXIT ;"];
  const ptx = [...texts, ...sass].map((text) => ({ text, uri: null, line: null }));
  const listings: Listings = { target: TARGET, instance: "k", architecture: "sm_90", ptx, sass: null, sassProblem: "" };
  assert.deepEqual(
    listingLines(listings, "ptx")
      .map(({ text }) => text)
      .slice(1),
    [
      "\tmov.u32             %r1, 0;",
      "\t@%p4 bra            $L1;",
      ...texts.slice(2),
      "    /*0170*/  @!P0 BRA `(.L_x_1) ;",
      "    /*0180*/       EXIT ;",
    ],
  );
});

test("figures take the unit that they round into", () => {
  assert.deepEqual([0.5, 999.7, 1380, 2e9].map(duration), ["0.5 µs", "1 ms", "1.38 ms", "2000 s"]);
  assert.deepEqual([4330, 997].map(roughDuration), ["4.3 ms", "1 ms"]);
  assert.deepEqual([0.01, 1000, 16_777_216].map(count), ["0.01", "1k", "16.8M"]);
});

test("a listing names each run's source line, and links nothing once it is out of date", () => {
  const ptx = [4, 4, null, 7].map((line) => ({ text: "op;", uri: line ? "file:///a%20b.cu" : null, line }));
  const listings: Listings = { target: TARGET, instance: "k", architecture: "sm_90", ptx, sass: null, sassProblem: "" };
  const texts = listingLines(listings, "ptx").map(({ text }) => text);
  assert.deepEqual(texts, ["// PTX of k for sm_90", "// a b.cu:4", "op;", "op;", "op;", "// a b.cu:7", "op;"]);
  assert.ok(listingLines(listings, "ptx", "it does not\ncompile").every(({ text, line }) => !line && !/\n/.test(text)));
});
