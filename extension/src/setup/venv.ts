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
  return uv
    ? [uv, "pip", "install", "--python", python]
    : [python, "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--prefer-binary"];
}
