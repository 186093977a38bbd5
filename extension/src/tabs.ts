/** The tabs that show texts of our own. */

import * as vscode from "vscode";

export function tabsOf(scheme: string): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs).filter((tab) => shownIn(tab)?.scheme === scheme);
}

export async function closeTabs(scheme: string): Promise<void> {
  await vscode.window.tabGroups.close(tabsOf(scheme), true);
}

function shownIn({ input }: vscode.Tab): vscode.Uri | undefined {
  if (input instanceof vscode.TabInputTextDiff) return input.modified;
  return input instanceof vscode.TabInputText ? input.uri : undefined;
}
