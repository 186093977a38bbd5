/**
 * The packaged extension's size, and how soon it shows the first hint in a real editor.
 *
 * usage: npm run benchmark (after .ci/run has installed code-server and Chromium)
 */

import { existsSync, readFileSync, statSync } from "node:fs";
import path from "node:path";

import type { Browser } from "playwright-core";

import { Host, ROOT, VSIX } from "../tests/editor/host";
import { launchBrowser, Workbench } from "../tests/editor/workbench";

const LATER_STARTS = 5;

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

function summary(times: number[]): string {
  const sorted = times.toSorted((one, other) => one - other);
  return `median ${seconds(sorted[sorted.length >> 1] ?? NaN)}, worst ${seconds(Math.max(...times))}`;
}

/** Starts the editor, and gives the moments at which its window was asked for, had the file, and had the hint. */
async function visit(browser: Browser, host: Host): Promise<{ asked: number; opened: number; hinted: number }> {
  const editor = await Workbench.in(browser);
  const address = await host.start();
  const asked = performance.now();
  await editor.open(address, path.join(host.workspace, "matmul.cu"));
  await editor.page.waitForFunction(() => document.querySelector(".view-lines")?.textContent.includes("≈"));
  const hinted = performance.now();
  const sinceOpened = await editor.page.evaluate(
    () => performance.now() - (performance.getEntriesByName("code/didRestoreEditors")[0]?.startTime ?? NaN),
  );
  const opened = performance.now() - sinceOpened;
  await editor.page.close();
  await host.stop();
  return { asked, opened, hinted };
}

async function measure(browser: Browser, searchPath: string[], laterStarts: number): Promise<void> {
  const host = new Host({ PATH: searchPath.join(path.delimiter), PIP_NO_CACHE_DIR: "1", UV_NO_CACHE: "1" });
  try {
    host.write("project/matmul.cu", readFileSync(path.join(ROOT, "examples", "matmul.cu"), "utf8"));
    await host.install();
    const installed = performance.now();
    const { hinted } = await visit(browser, host);
    const installer = host.log().includes("-m pip install") ? "pip" : "uv";
    console.log(`Install to first hint, with ${installer} and no cache: ${seconds(hinted - installed)}`);

    const visits = [];
    for (let start = 0; start < laterStarts; start++) visits.push(await visit(browser, host));
    if (!visits.length) return;
    console.log(`Later start, file shown to hint: ${summary(visits.map((each) => each.hinted - each.opened))}`);
    console.log(`Later start, with VS Code's own load: ${summary(visits.map((each) => each.hinted - each.asked))}`);
  } finally {
    await host.remove();
  }
}

async function main(): Promise<void> {
  console.log(`warpwise.vsix: ${(statSync(VSIX).size / 1e6).toFixed(2)} MB`);
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const withoutUv = folders.filter((folder) => !existsSync(path.join(folder, "uv")));
  const browser = await launchBrowser();
  try {
    await measure(browser, withoutUv, LATER_STARTS);
    await measure(browser, [...folders, path.join(ROOT, ".tools", "uv", "bin")], 0);
  } finally {
    await browser.close();
  }
}

void main();
