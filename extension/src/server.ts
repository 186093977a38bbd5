/** The server's life: set-up, start, and a new start after a crash. */

import * as vscode from "vscode";
import { DidChangeConfigurationNotification, State } from "vscode-languageclient/node";

import { Client } from "./client";
import { log, messageOf, showError, withProgress } from "./messages";
import { LONG_COMMANDS, optimize } from "./optimize";
import type { Decision, Rewrite, Status, Target } from "./protocol";
import { pythonPreferences, serverSettings } from "./settings";
import type { Environment } from "./setup/environment";
import { checkPlatform, serverFailed, setupCancelled } from "./setup/failures";

export type ServerState =
  { kind: "starting" } | { kind: "running"; status: Status } | { kind: "failed"; error: unknown };
type Review = (rewrite: Rewrite, withdrawn: AbortSignal) => Promise<Decision>;

const MOST_CRASHES = 5;
const CRASH_WINDOW_MS = 180_000;
const STOP_MS = 5000;

export class Server {
  state: ServerState = { kind: "starting" };
  private readonly stateChanged = new vscode.EventEmitter<ServerState>();
  private readonly analysed = new vscode.EventEmitter<string>();
  readonly onDidChangeState = this.stateChanged.event;
  /** With the URI of a document that the server has something new to say about. */
  readonly onDidAnalyse = this.analysed.event;
  private client: Client | undefined;
  private starting = Promise.resolve();
  private crashes: number[] = [];

  constructor(
    readonly environment: Environment,
    private readonly review: Review,
  ) {}

  /** Starts run one after another, so that there is never a second server. */
  restart(): Promise<void> {
    this.starting = this.starting.then(async () => {
      await this.stop();
      this.enter({ kind: "starting" });
      await this.start().catch((error: unknown) => this.fail(error));
    });
    return this.starting;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose(STOP_MS).catch((error: unknown) => log.warn(messageOf(error)));
  }

  /** Waits for a start that is under way, and throws its failure. */
  async connected(): Promise<Client> {
    await this.started();
    if (this.state.kind === "failed") throw this.state.error;
    if (!this.client) throw new vscode.CancellationError();
    return this.client;
  }

  async status(): Promise<Status> {
    await this.connected();
    while (this.state.kind === "starting") {
      await new Promise((resolve) => {
        const listener = this.onDidChangeState(() => resolve(listener.dispose()));
      });
    }
    if (this.state.kind === "failed") throw this.state.error;
    return this.state.status;
  }

  async request<Answer>(method: string, target: Target, token?: vscode.CancellationToken): Promise<Answer> {
    const client = await this.connected();
    return token ? client.sendRequest(method, target, token) : client.sendRequest(method, target);
  }

  async sendSettings(): Promise<void> {
    await this.started();
    await this.client?.sendNotification(DidChangeConfigurationNotification.type, { settings: serverSettings() });
  }

  /** For when the command line has changed what the server reads. */
  async refresh(): Promise<void> {
    await (await this.connected()).sendNotification("warpwise/refresh", {});
  }

  /** Another start may be queued during the wait, and it takes the client away. */
  private async started(): Promise<void> {
    for (let awaited; awaited !== this.starting;) await (awaited = this.starting);
  }

  private async start(): Promise<void> {
    checkPlatform(process.platform);
    const preferences = pythonPreferences();
    if (!this.environment.isReady(preferences.setting)) {
      await withProgress("Setting up warpwise", (job) => this.environment.prepare(preferences, job));
    }
    log.info(`Starting the server with ${this.environment.python} and ${JSON.stringify(serverSettings())}.`);
    const client = this.newClient();
    await client.start().catch(() => {
      throw serverFailed("did not start");
    });
    this.client = client;
  }

  private newClient(): Client {
    const stopped = new AbortController();
    const client: Client = new Client(this.environment, {
      executeCommand: async (command, args, next) => {
        if (!LONG_COMMANDS.has(command)) return (await next(command, args)) as unknown;
        const target = args[0] as Target;
        await optimize(client, command, target).catch(showError);
        this.analysed.fire(target.uri);
      },
      handleDiagnostics: (uri, diagnostics, next) => {
        next(uri, diagnostics);
        this.analysed.fire(uri.toString());
      },
    });
    client.onNotification("warpwise/status", (status: Status) => this.enter({ kind: "running", status }));
    client.onRequest("warpwise/reviewRewrite", (rewrite: Rewrite) => this.review(rewrite, stopped.signal));
    client.onDidChangeState(({ newState }) => {
      if (newState !== State.Stopped) return;
      stopped.abort();
      if (this.client === client) this.crashed();
    });
    return client;
  }

  private crashed(): void {
    this.client = undefined;
    this.crashes = [...this.crashes.filter((time) => Date.now() - time < CRASH_WINDOW_MS), Date.now()];
    if (this.crashes.length < MOST_CRASHES) {
      void this.restart();
    } else {
      this.crashes = [];
      this.fail(serverFailed(`stopped ${MOST_CRASHES} times in a few minutes`));
    }
  }

  private fail(error: unknown): void {
    this.enter({ kind: "failed", error: error instanceof vscode.CancellationError ? setupCancelled() : error });
    showError(error);
  }

  private enter(state: ServerState): void {
    this.state = state;
    this.stateChanged.fire(state);
  }
}
