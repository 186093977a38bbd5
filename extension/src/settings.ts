/** What the user has set, and what of it a workspace may decide. */

import path from "node:path";

import * as vscode from "vscode";

import { contributes } from "../../package.json";
import type { Preferences } from "./setup/python";

export const SECTION = "warpwise";
const KEYS = Object.keys(contributes.configuration.properties).map((key) => key.slice(SECTION.length + 1));
const PYTHON_EXTENSION_MS = 10_000;

interface PythonExtension {
  environments: { getActiveEnvironmentPath(): { path: string } };
}

export function settings(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration(SECTION);
}

/** Only declared keys: VS Code lets a workspace give any others, `trusted` included. */
export function serverSettings(): Record<string, unknown> {
  const declared = KEYS.map((key): [string, unknown] => [key, settings().get(key)]);
  return { ...Object.fromEntries(declared), trusted: vscode.workspace.isTrusted };
}

/** In the workspace's settings if they have the key, since a change to the user's would not show. */
export async function changeSetting(key: string, value: unknown): Promise<void> {
  const isInWorkspace = settings().inspect(key)?.workspaceValue !== undefined;
  await settings().update(key, value, !isInWorkspace);
}

export function pythonPreferences(): Preferences {
  return { setting: settings().get("python", "").trim(), pythonExtensionChoice };
}

/** Left out if the workspace had a say in it, by its settings or by holding the program. */
async function pythonExtensionChoice(): Promise<string | undefined> {
  const extension = vscode.extensions.getExtension<PythonExtension>("ms-python.python");
  const named = vscode.workspace
    .getConfiguration("python", vscode.workspace.workspaceFolders?.[0])
    .inspect("defaultInterpreterPath");
  if (!extension || !vscode.workspace.isTrusted || named?.workspaceValue || named?.workspaceFolderValue) return;
  const choice = await new Promise<string | undefined>((resolve) => {
    setTimeout(resolve, PYTHON_EXTENSION_MS);
    Promise.resolve(extension.activate())
      .then((api) => resolve(api.environments.getActiveEnvironmentPath().path))
      .catch(() => resolve(undefined));
  });
  const isOutside = choice && path.isAbsolute(choice) && !vscode.workspace.getWorkspaceFolder(vscode.Uri.file(choice));
  return isOutside ? choice : undefined;
}
