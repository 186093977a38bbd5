/** The kernel report's tab. There is one, and it shows the kernel that was last asked for. */

import * as vscode from "vscode";

import { Follower } from "./following";
import { reportPage, waitingPage } from "./pages/report";
import { Panel } from "./panel";
import type { Report, Target } from "./protocol";
import type { Server } from "./server";

const COMMANDS = ["warpwise.revealSource", "warpwise.optimizeKernel"];

export class ReportView implements vscode.Disposable {
  private panel: Panel | undefined;
  private follower: Follower<Report> | undefined;

  constructor(
    private readonly root: vscode.Uri,
    private readonly server: Server,
  ) {}

  async open(target: Target): Promise<void> {
    this.panel?.tab.reveal();
    const panel = (this.panel ??= this.newPanel());
    let last: Report | undefined;
    panel.show(waitingPage());
    this.follower?.dispose();
    this.follower = new Follower<Report>(this.server, "warpwise/report", target, {
      isVisible: () => panel.tab.visible,
      show: (report) => {
        last = report;
        panel.tab.title = `Report: ${report.target.kernel}`;
        panel.show(reportPage(report));
      },
      showOutdated: (reason) => panel.show(reportPage(last, reason)),
    });
    await this.follower.ask();
  }

  dispose(): void {
    this.panel?.tab.dispose();
  }

  private newPanel(): Panel {
    const panel = new Panel(this.root, "Kernel report", vscode.ViewColumn.Beside, COMMANDS);
    panel.tab.onDidChangeViewState(() => this.follower?.catchUp());
    panel.tab.onDidDispose(() => {
      this.follower?.dispose();
      this.panel = this.follower = undefined;
    });
    return panel;
  }
}
