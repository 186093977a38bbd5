/** A rewrite as a diff, with its steps, evidence and assumptions below, until the user accepts or discards it. */

import { randomUUID } from "node:crypto";

import * as vscode from "vscode";

import { groupCount, type Layout, widened } from "./layout";
import { tell } from "./messages";
import { rewritePage } from "./pages/rewrite";
import { Panel } from "./panel";
import type { Decision, Rewrite } from "./protocol";
import { isSameUri, revealSource } from "./source";
import { fileName } from "./wording";

const SCHEME = "warpwise-rewrite";

export class Reviews implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
  });
  private queue: Promise<unknown> = Promise.resolve();
  private settle: ((decision: Decision) => void) | undefined;

  constructor(private readonly root: vscode.Uri) {}

  /** One at a time, so that Accept can mean only one rewrite. */
  review(rewrite: Rewrite, withdrawn: AbortSignal): Promise<Decision> {
    if (this.settle) tell(`A rewrite of ${rewrite.target.kernel} is ready. First accept or discard the open one.`);
    const decision = this.queue.then(() => (withdrawn.aborted ? "discard" : this.ask(rewrite, withdrawn)));
    this.queue = decision.catch(() => undefined);
    return decision;
  }

  decide(decision: Decision): void {
    this.settle?.(decision);
  }

  dispose(): void {
    this.provider.dispose();
  }

  private async ask(rewrite: Rewrite, withdrawn: AbortSignal): Promise<Decision> {
    const decided = new Promise<Decision>((resolve) => (this.settle = resolve));
    const discard = () => this.decide("discard");
    const opened: { dispose(): unknown }[] = [];
    withdrawn.addEventListener("abort", discard);
    const layout = await currentLayout();
    try {
      const source = await revealSource(rewrite.target.uri);
      await this.openDiffs(rewrite, source.viewColumn);
      const summary = await this.openSummary(rewrite);
      // A diff is side by side only while it is wide.
      await setLayout(widened(await currentLayout(), vscode.window.tabGroups.activeTabGroup.viewColumn));
      const closing = vscode.window.tabGroups.onDidChangeTabs(() => diffTabs().length || discard());
      opened.push(closing, warnOfEdits(rewrite, summary), summary.tab.onDidDispose(discard), summary.tab);
      await vscode.commands.executeCommand("setContext", "warpwise.reviewing", true);
      return await decided;
    } finally {
      withdrawn.removeEventListener("abort", discard);
      vscode.Disposable.from(...opened).dispose();
      await this.close();
      if (groupCount(layout.groups) === vscode.window.tabGroups.all.length) await setLayout(layout);
      // Ends in the source, where Undo takes an accepted rewrite back.
      await revealSource(rewrite.target.uri);
    }
  }

  private async openDiffs(rewrite: Rewrite, viewColumn: vscode.ViewColumn | undefined): Promise<void> {
    // Backwards, so that the kernel's own file ends on top.
    for (const { uri, before, after } of rewrite.files.toReversed()) {
      const name = fileName(uri);
      const sides = await Promise.all([before, after].map((text) => this.document(name, text)));
      const title = `${name} ↔ ${rewrite.kind === "port" ? "ported" : "optimized"}`;
      await vscode.commands.executeCommand("vscode.diff", ...sides, title, { preview: false, viewColumn });
    }
  }

  private async document(name: string, text: string): Promise<vscode.Uri> {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${name}`, query: randomUUID() });
    this.texts.set(uri.toString(), text);
    await vscode.languages.setTextDocumentLanguage(await vscode.workspace.openTextDocument(uri), "cuda-cpp");
    return uri;
  }

  /** Below the diff, which keeps its width. */
  private async openSummary(rewrite: Rewrite): Promise<Panel> {
    await vscode.commands.executeCommand("workbench.action.newGroupBelow");
    const commands = ["warpwise.acceptRewrite", "warpwise.discardRewrite"];
    const place = { viewColumn: vscode.ViewColumn.Active, preserveFocus: true };
    const summary = new Panel(this.root, `Rewrite of ${rewrite.target.kernel}`, place, commands);
    summary.show(rewritePage(rewrite));
    await vscode.commands.executeCommand("workbench.action.decreaseViewHeight");
    await vscode.commands.executeCommand("workbench.action.focusAboveGroup");
    return summary;
  }

  private async close(): Promise<void> {
    this.settle = undefined;
    await vscode.commands.executeCommand("setContext", "warpwise.reviewing", false);
    await vscode.window.tabGroups.close(diffTabs());
    this.texts.clear();
  }
}

/** The server would refuse the edit. Said at once, the user can still undo and accept. */
function warnOfEdits(rewrite: Rewrite, summary: Panel): vscode.Disposable {
  const edited = new Set<string>();
  const compare = (document: vscode.TextDocument) => {
    const file = rewrite.files.find(({ uri }) => isSameUri(uri, document.uri.toString()));
    if (!file) return;
    if (bare(document.getText()) === bare(file.before)) edited.delete(file.uri);
    else edited.add(file.uri);
    summary.show(rewritePage(rewrite, [...edited]));
  };
  // A rewrite that waited behind another may be out of date already.
  vscode.workspace.textDocuments.forEach(compare);
  return vscode.workspace.onDidChangeTextDocument(({ document }) => compare(document));
}

/** The editor drops a byte order mark, and makes line ends alike. */
function bare(text: string): string {
  return text.replace(/^\uFEFF|\r/g, "");
}

async function currentLayout(): Promise<Layout> {
  return vscode.commands.executeCommand<Layout>("vscode.getEditorLayout");
}

async function setLayout(layout: Layout): Promise<void> {
  // A lone group has no size to set.
  if (groupCount(layout.groups) > 1) await vscode.commands.executeCommand("vscode.setEditorLayout", layout);
}

function diffTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all
    .flatMap((group) => group.tabs)
    .filter(({ input }) => input instanceof vscode.TabInputTextDiff && input.modified.scheme === SCHEME);
}
