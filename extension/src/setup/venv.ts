/** The commands that make and fill a virtual environment, with uv or with pip. */

import path from "node:path";

import type { Tools } from "./python";

export function pythonIn(folder: string, platform: NodeJS.Platform): string {
  return platform === "win32"
    ? path.win32.join(folder, "Scripts", "python.exe")
    : path.posix.join(folder, "bin/python");
}

export function creation({ python, uv }: Tools, folder: string): string[] {
  // Either way the environment has pip, so it can still be added to if uv is removed.
  return uv ? [uv, "venv", "--seed", "--no-project", "--python", python, folder] : [python, "-m", "venv", folder];
}

export function installation(uv: string | undefined, python: string): string[] {
  // Compiling every module would delay the first hint, and most are never imported.
  const pipOptions = ["--disable-pip-version-check", "--no-input", "--prefer-binary", "--no-compile"];
  // A pip.conf with `user = true` would refuse any environment.
  pipOptions.push("--no-user");
  return uv ? [uv, "pip", "install", "--python", python] : [python, "-m", "pip", "install", ...pipOptions];
}

/** What to show for a line that pip or uv prints, if it starts something that takes a while. */
export function activityIn(line: string): string | undefined {
  if (/^(Installing collected|Prepared \d)/.test(line)) return "Unpacking the packages";
  const [, name, size] = /^\s*Downloading (?:\S*\/)?(\S+?)(?:-\d\S*)? \(([\d.]+) ?Mi?B\)/.exec(line) ?? [];
  return name && `Downloading ${name.replaceAll("_", "-")} (${Math.round(Number(size))} MB)`;
}
