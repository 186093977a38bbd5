/**
 * The packaged extension's size, and how soon it shows the first hint in a real editor.
 *
 * usage: npm run benchmark (after .ci/run has installed code-server and Chromium)
 */

import { existsSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { setTimeout } from "node:timers/promises";

import type { Browser } from "playwright-core";

import { Host, ROOT, VSIX } from "../tests/editor/host";
import { eventually, launchBrowser, Workbench } from "../tests/editor/workbench";

const LATER_STARTS = 5;
const WINDOW_LOAD_MS = 15_000;

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

function summary(times: number[]): string {
  const sorted = times.toSorted((one, other) => one - other);
  return `median ${seconds(sorted[sorted.length >> 1] ?? NaN)}, worst ${seconds(Math.max(...times))}`;
}

async function hinted(editor: Workbench): Promise<number> {
  await editor.page.waitForFunction(() => document.querySelector(".view-lines")?.textContent.includes("≈"));
  return Date.now();
}

/** When VS Code last began to load the extension. Its log is in local time. */
async function activated(host: Host, since: number): Promise<number> {
  return eventually(() => {
    const lines = host.log("remoteexthost.log").matchAll(/^(\S+ \S+) .*_doActivateExtension warpwise\./gm);
    const moment = [...lines].map((line) => Date.parse(line[1] ?? "")).find((each) => each >= since);
    if (moment === undefined) throw new Error("VS Code did not log the extension's activation");
    return moment;
  });
}

async function inNewEditor<T>(browser: Browser, host: Host, use: (editor: Workbench, address: string) => Promise<T>) {
  const editor = await Workbench.in(browser);
  const result = await use(editor, await host.start());
  await editor.page.close();
  await host.stop();
  return result;
}

/** A window that opens on the kernel's file. Gives the moments of its start. */
function startOnKernel(browser: Browser, host: Host) {
  return inNewEditor(browser, host, async (editor, address) => {
    const asked = Date.now();
    await editor.open(address, path.join(host.workspace, "matmul.cu"));
    const hint = await hinted(editor);
    const shown = await editor.page.evaluate(
      () => performance.timeOrigin + (performance.getEntriesByName("code/didRestoreEditors")[0]?.startTime ?? NaN),
    );
    return { asked, shown, activated: await activated(host, asked), hint };
  });
}

/** A window that has finished loading, with the extension not yet active. Gives the time from a click to the hint. */
function openKernelLater(browser: Browser, host: Host): Promise<number> {
  return inNewEditor(browser, host, async (editor, address) => {
    await editor.open(address, path.join(host.workspace, "notes.txt"));
    await editor.line("Notes").waitFor();
    await setTimeout(WINDOW_LOAD_MS);
    if (host.pythonIds().length) throw new Error("The server started before a kernel was opened");
    const clicked = Date.now();
    await editor.page.locator(".explorer-item", { hasText: "matmul.cu" }).click();
    return (await hinted(editor)) - clicked;
  });
}

async function repeat<T>(times: number, run: () => Promise<T>): Promise<T[]> {
  const results = [];
  while (results.length < times) results.push(await run());
  return results;
}

async function measure(browser: Browser, searchPath: string[], laterStarts: number): Promise<void> {
  const host = new Host({ PATH: searchPath.join(path.delimiter), PIP_NO_CACHE_DIR: "1", UV_NO_CACHE: "1" });
  try {
    host.write("project/matmul.cu", readFileSync(path.join(ROOT, "examples", "matmul.cu"), "utf8"));
    host.write("project/notes.txt", "Notes\n");
    await host.install();
    const installed = Date.now();
    const { hint } = await startOnKernel(browser, host);
    const installer = host.log().includes("-m pip install") ? "pip" : "uv";
    console.log(`Install to first hint, with ${installer} and no cache: ${seconds(hint - installed)}`);
    if (!laterStarts) return;

    const starts = await repeat(laterStarts, () => startOnKernel(browser, host));
    for (const moment of ["asked", "shown", "activated"] as const) {
      console.log(`A new window, ${moment} to hint: ${summary(starts.map((each) => each.hint - each[moment]))}`);
    }
    const opens = await repeat(laterStarts, () => openKernelLater(browser, host));
    console.log(`A loaded window, first kernel opened to hint: ${summary(opens)}`);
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
