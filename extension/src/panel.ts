/** An editor tab that shows one of our pages. Pages have no scripts: their links run the listed commands. */

import * as vscode from "vscode";

import { type Html, page } from "./pages/html";

type Place = Parameters<typeof vscode.window.createWebviewPanel>[2];

export class Panel {
  readonly tab: vscode.WebviewPanel;
  private readonly stylesheet: string;

  constructor(root: vscode.Uri, title: string, place: Place, commands: string[]) {
    const media = vscode.Uri.joinPath(root, "extension", "media");
    this.tab = vscode.window.createWebviewPanel("warpwise", title, place, {
      enableScripts: false,
      enableCommandUris: commands,
      localResourceRoots: [media],
    });
    this.tab.iconPath = vscode.Uri.joinPath(media, "icon.png");
    this.stylesheet = this.tab.webview.asWebviewUri(vscode.Uri.joinPath(media, "page.css")).toString();
  }

  show(body: Html): void {
    const { webview } = this.tab;
    webview.html = page(this.tab.title, body, this.stylesheet, webview.cspSource);
  }
}
