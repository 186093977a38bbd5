/** Packs the manifest's `files` into warpwise.vsix. In place, vsce would spend 20 s on ignoring .venv's files. */

import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

import { createVSIX } from "@vscode/vsce";

import { files } from "../../package.json";

const copy = mkdtempSync(path.join(tmpdir(), "warpwise-vsix-"));
for (const file of ["package.json", ...files]) cpSync(file, path.join(copy, file), { recursive: true });
void createVSIX({
  cwd: copy,
  packagePath: path.resolve("warpwise.vsix"),
  readmePath: "extension/README.md",
  dependencies: false,
  allowMissingRepository: true,
}).finally(() => rmSync(copy, { recursive: true }));
