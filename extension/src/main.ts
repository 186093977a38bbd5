/** Wires the parts to VS Code's commands and events. */

import { readFile } from "node:fs/promises";

import * as vscode from "vscode";

import { isKernelFile } from "./client";
import { calibrate, chooseDevice, doctor } from "./device";
import { ListingViews } from "./listing";
import { log, showError } from "./messages";
import { chooseModel } from "./model";
import { ReportView } from "./report";
import { Reviews } from "./review";
import { Server } from "./server";
import { SECTION } from "./settings";
import { Environment } from "./setup/environment";
import { functionTarget, revealSource, targetOf } from "./source";
import { showMenu, statusBarItem } from "./statusBar";

type Commands = Record<string, (...args: never[]) => unknown>;

// `deactivate` is given no context, and only it is waited for.
let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const root = context.extensionUri;
  const environment = new Environment(context.globalStorageUri.fsPath, context.asAbsolutePath("dist/wheel"));
  const reviews = new Reviews(root);
  const server = (running = new Server(environment, (rewrite, withdrawn) => reviews.review(rewrite, withdrawn)));
  const report = new ReportView(root, server);
  const listings = new ListingViews(server);

  const commands: Commands = {
    optimizeKernel: (given) => runOnServer(server, "warpwise.optimize", given),
    portFunction: () => runOnServer(server, "warpwise.port", functionTarget()),
    benchmarkKernel: (given) => runOnServer(server, "warpwise.benchmark", given),
    setKernelWorkload: (given) => runOnServer(server, "warpwise.setWorkload", given),
    showReport: (given) => report.open(targetOf(given)),
    showPtx: (given) => listings.open("ptx", targetOf(given)),
    showSass: (given) => listings.open("sass", targetOf(given)),
    revealSource,
    acceptRewrite: () => reviews.decide("accept"),
    discardRewrite: () => reviews.decide("discard"),
    showMenu: () => showMenu(server),
    chooseDevice: () => chooseDevice(server),
    chooseModel: () => chooseModel(server),
    calibrate: () => calibrate(server),
    doctor: () => doctor(root, server),
    showLog: () => log.show(),
    restart: () => server.restart(),
    reinstall: () => environment.condemn().then(() => server.restart()),
    openExample: () => openExample(context),
  };
  context.subscriptions.push(reviews, report, listings, statusBarItem(server), ...register(commands));
  context.subscriptions.push(...followSettings(server), followEditor());
  void server.restart();
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}

function register(commands: Commands): vscode.Disposable[] {
  return Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`warpwise.${name}`, async (...args: never[]) => {
      try {
        await command(...args);
      } catch (error) {
        showError(error);
      }
    }),
  );
}

/** The server's own commands exist only once it runs. */
async function runOnServer(server: Server, command: string, given: unknown): Promise<void> {
  const target = targetOf(given);
  await server.connected();
  await vscode.commands.executeCommand(command, target);
}

function followSettings(server: Server): vscode.Disposable[] {
  return [
    vscode.workspace.onDidGrantWorkspaceTrust(() => server.sendSettings()),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration(`${SECTION}.python`)) await server.restart();
      else if (change.affectsConfiguration(SECTION)) await server.sendSettings();
    }),
  ];
}

function followEditor(): vscode.Disposable {
  const update = () => {
    const document = vscode.window.activeTextEditor?.document;
    void vscode.commands.executeCommand("setContext", "warpwise.inKernelFile", !!document && isKernelFile(document));
  };
  update();
  // A change of language opens the document anew.
  return vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(update),
    vscode.workspace.onDidOpenTextDocument(update),
  );
}

async function openExample(context: vscode.ExtensionContext): Promise<void> {
  const content = await readFile(context.asAbsolutePath("examples/matmul.cu"), "utf8");
  await vscode.window.showTextDocument(await vscode.workspace.openTextDocument({ language: "cuda-cpp", content }));
}
