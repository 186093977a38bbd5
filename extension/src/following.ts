/** Keeps a view of one kernel up to date as its file changes. */

import * as vscode from "vscode";

import { messageOf } from "./messages";
import type { Target } from "./protocol";
import type { Server } from "./server";
import { isSameUri } from "./source";

const PAUSE_MS = 700;

export interface View<Answer> {
  isVisible(): boolean;
  show(answer: Answer): void;
  showOutdated(reason: string): void;
}

export class Follower<Answer extends { target: Target }> implements vscode.Disposable {
  private readonly listener: vscode.Disposable;
  private timer: NodeJS.Timeout | undefined;
  private request: vscode.CancellationTokenSource | undefined;
  private isDue = false;

  constructor(
    private readonly server: Server,
    private readonly method: string,
    private target: Target,
    private readonly view: View<Answer>,
  ) {
    this.listener = server.onDidAnalyse((uri) => {
      if (!isSameUri(uri, target.uri)) return;
      this.isDue = true;
      this.catchUp();
    });
  }

  /** A hidden view waits for this, so that it costs the server nothing. */
  catchUp(): void {
    if (!this.isDue || !this.view.isVisible()) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.ask(), PAUSE_MS);
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.request?.cancel();
    this.listener.dispose();
  }

  async ask(): Promise<void> {
    this.isDue = false;
    this.request?.cancel();
    this.request = new vscode.CancellationTokenSource();
    const { token } = this.request;
    try {
      const answer = await this.server.request<Answer>(this.method, this.target, token);
      if (token.isCancellationRequested) return;
      // By name from now on: lines move.
      this.target = answer.target;
      this.view.show(answer);
    } catch (error) {
      if (!token.isCancellationRequested) this.view.showOutdated(messageOf(error));
    }
  }
}
