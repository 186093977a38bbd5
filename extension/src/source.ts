/** Finding the user's place in a source file, and taking them to another. */

import * as vscode from "vscode";

import { isKernelFile, isSourceFile } from "./client";
import type { Target } from "./protocol";

/** A lens gives a target, and the palette nothing. A menu gives a URI, but also makes its editor the active one. */
export function targetOf(argument: unknown): Target {
  if (argument instanceof Object && "uri" in argument) return argument as Target;
  const editor = vscode.window.activeTextEditor;
  if (!editor || !isKernelFile(editor.document)) throw new Error("First put the cursor in a CUDA kernel.");
  return cursorOf(editor);
}

export function functionTarget(): Target {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !isSourceFile(editor.document)) throw new Error("First put the cursor in a C or C++ function.");
  return cursorOf(editor);
}

function cursorOf(editor: vscode.TextEditor): Target {
  return { uri: editor.document.uri.toString(), line: editor.selection.active.line + 1 };
}

/** The server and VS Code may spell one URI differently, as with a Windows drive letter. */
export function isSameUri(one: string, other: string): boolean {
  return vscode.Uri.parse(one).toString() === vscode.Uri.parse(other).toString();
}

/** Where the file already has a tab, if it has one. */
export async function revealSource(uri: string, line?: number): Promise<vscode.TextEditor> {
  const groups = [vscode.window.tabGroups.activeTabGroup, ...vscode.window.tabGroups.all];
  const group = groups.find(({ tabs }) =>
    tabs.some(({ input }) => input instanceof vscode.TabInputText && isSameUri(input.uri.toString(), uri)),
  );
  const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(uri));
  const viewColumn = group?.viewColumn ?? vscode.ViewColumn.One;
  const selection = line === undefined ? undefined : startOfLine(document, line);
  return vscode.window.showTextDocument(document, { viewColumn, selection, preview: false });
}

function startOfLine(document: vscode.TextDocument, line: number): vscode.Range {
  const found = document.lineAt(document.validatePosition(new vscode.Position(Math.max(line - 1, 0), 0)));
  const start = new vscode.Position(found.lineNumber, found.firstNonWhitespaceCharacterIndex);
  return new vscode.Range(start, start);
}
