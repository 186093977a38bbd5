/** One connection to one server process. */

import * as vscode from "vscode";
import {
  CloseAction,
  ErrorAction,
  type InitializeParams,
  LanguageClient,
  MessageType,
  type Middleware,
  RevealOutputChannelOn,
  ShowMessageNotification,
} from "vscode-languageclient/node";

import { log, tell } from "./messages";
import { serverSettings } from "./settings";
import type { Environment } from "./setup/environment";
import { childEnvironment } from "./setup/process";

/** Kernels also live in headers that VS Code takes for C++. */
const KERNEL_FILES = [
  { scheme: "file", language: "cuda-cpp" },
  { scheme: "untitled", language: "cuda-cpp" },
  { scheme: "file", pattern: "**/*.{cu,cuh,h,hh,hpp,hxx,inl}" },
];

/** A function in one of these can be ported. */
const HOST_FILES = [{ scheme: "file", pattern: "**/*.{c,cc,cpp,cxx}" }];

export function warpwiseCommand(environment: Environment, ...args: string[]): string[] {
  return [environment.python, "-P", "-m", "warpwise", ...args];
}

export class Client extends LanguageClient {
  constructor(environment: Environment, middleware: Middleware) {
    const [command = "", ...args] = warpwiseCommand(environment, "serve");
    super(
      "warpwise",
      "warpwise",
      { command, args, options: { cwd: environment.storage, env: childEnvironment() } },
      {
        documentSelector: [...KERNEL_FILES, ...HOST_FILES, { scheme: "file", pattern: "**/warpwise.toml" }],
        initializationOptions: serverSettings,
        markdown: { isTrusted: { enabledCommands: ["warpwise.selectLaunch"] } },
        outputChannel: log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        initializationFailedHandler: () => false,
        errorHandler: {
          error: () => ({ action: ErrorAction.Continue }),
          closed: () => ({ action: CloseAction.DoNotRestart, message: "The server has stopped." }),
        },
        middleware,
      },
    );
    this.onNotification(ShowMessageNotification.type, ({ type, message }) => {
      tell(message, type === MessageType.Error ? "Error" : type === MessageType.Warning ? "Warning" : "Information");
    });
  }

  protected override fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = { warpwise: true };
  }

  /** Only logs. The library would show up to three notifications for one failure, and none with a remedy. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

export function isKernelFile(document: vscode.TextDocument): boolean {
  return vscode.languages.match(KERNEL_FILES, document) > 0;
}

export function isSourceFile(document: vscode.TextDocument): boolean {
  return vscode.languages.match([...KERNEL_FILES, ...HOST_FILES], document) > 0;
}
