/** Text that the client makes itself. The server words everything else. */

import type { Status } from "./protocol";

/** VS Code makes `[text](target)` in a notification a link, which can run a command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

/** VS Code makes `$(name)` in a label an icon. */
export function withoutIcons(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

export function lastSegment(pathOrUri: string): string {
  return pathOrUri.split(/[\\/]/).at(-1) ?? "";
}

export function fileName(uri: string): string {
  return decodeURIComponent(lastSegment(uri)).replace(/^untitled:/, "");
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function fullSentence(text: string): string {
  return sentence(text).replace(/\.?$/, ".");
}

function rounded(value: number, digits = 3): string {
  return String(Number(value.toPrecision(digits)));
}

function inUnits(value: number, units: readonly string[]): string {
  const thousands = Math.floor(Math.log10(Number(rounded(value))) / 3);
  const index = Math.min(Math.max(thousands, 0), units.length - 1);
  return `${rounded(value / 1000 ** index)}${units[index] ?? ""}`;
}

export function duration(us: number): string {
  return inUnits(us, [" µs", " ms", " s"]);
}

/** With two digits, as the server gives forecasts. */
export function roughDuration(us: number): string {
  return duration(Number(rounded(us, 2)));
}

export function count(value: number): string {
  return inUnits(value, ["", "k", "M", "G", "T"]);
}

export function flopRate(gflops: number): string {
  return inUnits(gflops, [" GFLOP/s", " TFLOP/s", " PFLOP/s"]);
}

export function byteRate(gbPerS: number): string {
  return inUnits(gbPerS, [" GB/s", " TB/s"]);
}

export function percent(share: number): string {
  return share > 0 && share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`;
}

export function modelName({ state, path }: Status["model"]): string {
  const names = {
    ready: lastSegment(path ?? "").replace(/\.gguf$/i, ""),
    off: "model off",
    missing: "no model",
    noRuntime: "model needs llama.cpp",
  };
  return names[state];
}
