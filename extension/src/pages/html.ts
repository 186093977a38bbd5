/** HTML in which every value is text, unless it is HTML made here. */

export class Html {
  constructor(readonly markup: string) {}
}

export type Content = Html | string | number | false | null | undefined | readonly Content[];

export function html(parts: TemplateStringsArray, ...values: Content[]): Html {
  return new Html(parts.map((part, index) => part + render(values[index])).join(""));
}

function render(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (content === false || content === null || content === undefined) return "";
  if (typeof content === "object") return content.map(render).join("");
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** The server puts code between backticks. */
export function prose(text: string): Html {
  const pieces = text.split(/`([^`]+)`/);
  return html`${pieces.map((piece, index) => (index % 2 ? html`<code>${piece}</code>` : piece))}`;
}

export function commandLink(command: string, ...args: unknown[]): string {
  // VS Code decodes the arguments twice.
  return `command:warpwise.${command}?${encodeURIComponent(JSON.stringify(args).replaceAll("%", "\\u0025"))}`;
}

export function section(title: string, ...content: Content[]): Html {
  return html`<section><h2>${title}</h2>${content}</section>`;
}

export function note(text: string): Html {
  return html`<p class="quiet">${prose(text)}</p>`;
}

export function list(items: readonly string[]): Content {
  return items.length > 0 && html`<ul>${items.map((item) => html`<li>${prose(item)}</li>`)}</ul>`;
}

export function page(title: string, body: Html, stylesheet: string, styleSource: string): string {
  const policy = `default-src 'none'; style-src ${styleSource}; base-uri 'none'; form-action 'none'`;
  return html`<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>${title}</title>
<link rel="stylesheet" href="${stylesheet}">
</head>
<body><main>${body}</main></body>
</html>`.markup;
}
