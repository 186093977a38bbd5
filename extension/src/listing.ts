/** A kernel's PTX or SASS in a read-only editor. The cursor on either side lights up the lines on the other. */

import * as vscode from "vscode";

import { Follower } from "./following";
import { type Form, listingLines } from "./listingText";
import { agrees, whileWaiting, withProgress } from "./messages";
import type { ListingLine, Listings, Target } from "./protocol";
import type { Server } from "./server";
import { isSameUri } from "./source";

const SCHEME = "warpwise-listing";
const METHOD = "warpwise/ptx";
const DISASSEMBLER_NOTICE = "The package nvidia-cuda-nvdisasm goes into warpwise's private environment.";

interface Listing {
  lines: ListingLine[];
  follower: Follower<Listings>;
}

export class ListingViews implements vscode.Disposable {
  private readonly listings = new Map<string, Listing>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly highlight = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("editor.wordHighlightStrongBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.wordHighlightStrongForeground"),
  });
  private readonly subscriptions = vscode.Disposable.from(
    this.highlight,
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: this.changed.event,
      provideTextDocumentContent: (uri) =>
        this.linesOf(uri)
          .map(({ text }) => text)
          .join("\n"),
    }),
    vscode.languages.registerDefinitionProvider(
      { scheme: SCHEME },
      { provideDefinition: (document, position) => sourceOf(this.linesOf(document.uri)[position.line]) },
    ),
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => this.link(textEditor)),
    vscode.window.onDidChangeVisibleTextEditors(() => this.tidy()),
  );

  constructor(private readonly server: Server) {}

  async open(form: Form, target: Target): Promise<void> {
    const source = vscode.window.activeTextEditor;
    const compile = () => whileWaiting("Compiling", this.server.request<Listings>(METHOD, target));
    let answer = await compile();
    if (!answer[form]) {
      if (!(await agrees("SASS needs NVIDIA's disassembler. Download it?", DISASSEMBLER_NOTICE, "Download"))) return;
      await withProgress("Downloading nvdisasm", (job) => this.server.environment.addDisassembler(job));
      answer = await compile();
    }
    if (!answer[form]) throw new Error(answer.sassProblem ?? undefined);
    const { kernel, uri: file } = answer.target;
    // With no extension: VS Code takes .sass for a stylesheet.
    const uri = vscode.Uri.from({ scheme: SCHEME, path: `/${kernel} (${form.toUpperCase()})`, query: file });
    this.follow(uri, form, answer);
    const document = await vscode.workspace.openTextDocument(uri);
    await vscode.languages.setTextDocumentLanguage(document, SCHEME);
    const options = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true, preview: false };
    await vscode.window.showTextDocument(document, options);
    if (source) this.link(source);
  }

  dispose(): void {
    this.subscriptions.dispose();
    for (const { follower } of this.listings.values()) follower.dispose();
  }

  private follow(uri: vscode.Uri, form: Form, first: Listings): void {
    const show = (lines: ListingLine[]) => {
      this.listings.set(uri.toString(), { lines, follower });
      this.changed.fire(uri);
    };
    this.listings.get(uri.toString())?.follower.dispose();
    let last = first;
    const follower = new Follower<Listings>(this.server, METHOD, first.target, {
      isVisible: () => vscode.window.visibleTextEditors.some((each) => each.document.uri.toString() === uri.toString()),
      show: (answer) => show(listingLines((last = answer), form)),
      showOutdated: (reason) => show(listingLines(last, form, reason)),
    });
    show(listingLines(first, form));
  }

  private linesOf(uri: vscode.Uri): ListingLine[] {
    return this.listings.get(uri.toString())?.lines ?? [];
  }

  private visibleListings(): vscode.TextEditor[] {
    return vscode.window.visibleTextEditors.filter(({ document }) => document.uri.scheme === SCHEME);
  }

  private link(moved: vscode.TextEditor): void {
    if (moved !== vscode.window.activeTextEditor || !this.visibleListings().length) return;
    const { uri } = moved.document;
    const { active } = moved.selection;
    const place = uri.scheme === SCHEME ? sourceOf(this.linesOf(uri)[active.line]) : new vscode.Location(uri, active);
    for (const editor of vscode.window.visibleTextEditors) {
      const rows = place ? this.rowsFor(place, editor.document.uri) : [];
      const ranges = rows.map((row) => new vscode.Range(row, 0, row, 0));
      editor.setDecorations(this.highlight, editor === moved && uri.scheme !== SCHEME ? [] : ranges);
      if (ranges[0] && editor !== moved) {
        editor.revealRange(ranges[0], vscode.TextEditorRevealType.InCenterIfOutsideViewport);
      }
    }
  }

  private rowsFor(place: vscode.Location, shown: vscode.Uri): number[] {
    const [file, row] = [place.uri.toString(), place.range.start.line];
    if (shown.toString() === file) return [row];
    return this.linesOf(shown).flatMap(({ uri, line }, index) =>
      line === row + 1 && uri && isSameUri(uri, file) ? [index] : [],
    );
  }

  private tidy(): void {
    for (const { follower } of this.listings.values()) follower.catchUp();
    if (this.visibleListings().length) return;
    for (const editor of vscode.window.visibleTextEditors) editor.setDecorations(this.highlight, []);
  }
}

function sourceOf(listed: ListingLine | undefined): vscode.Location | undefined {
  if (!listed?.uri || !listed.line) return;
  return new vscode.Location(vscode.Uri.parse(listed.uri), new vscode.Position(listed.line - 1, 0));
}
