/** A listing as it is shown: a heading, and the source's place before each run of its instructions. */

import type { ListingLine, Listings } from "./protocol";
import { fileName } from "./wording";

export type Form = "ptx" | "sass";

const GUARD_WIDTH = 5;
const OPCODE_WIDTH = 19;

/** An outdated listing links to nothing, since the source's lines may have moved. */
export function listingLines(listings: Listings, form: Form, whyOutdated?: string): ListingLine[] {
  const lines = [comment(`${form.toUpperCase()} of ${listings.instance} for ${listings.architecture}`)];
  if (whyOutdated) lines.push(comment(`Out of date: ${whyOutdated}`));
  let lastPlace = "";
  for (const listed of listings[form] ?? [comment(listings.sassProblem ?? "")]) {
    const place = listed.uri && listed.line ? `${fileName(listed.uri)}:${listed.line}` : lastPlace;
    if (place !== lastPlace) lines.push({ ...listed, text: comment(place).text });
    lines.push({ ...listed, text: aligned(listed.text) });
    lastPlace = place;
  }
  return whyOutdated ? lines.map(({ text }) => ({ text, uri: null, line: null })) : lines;
}

/** NVRTC's tabs leave the operands ragged, and nvdisasm's margin would fill half of a narrow editor. */
function aligned(text: string): string {
  const [, address, guard = "", instruction] = /^\s*(\/\*\w+\*\/)\s+(@\S+)?\s*(.*)/.exec(text) ?? [];
  if (address) return `    ${address} ${guard.padStart(GUARD_WIDTH)} ${instruction ?? ""}`;
  const [, opcode, operands] = /^\t((?:@\S+ )?[a-z]\S*)\s+(.+)/.exec(text) ?? [];
  return opcode ? `\t${opcode.padEnd(OPCODE_WIDTH)} ${operands ?? ""}` : text;
}

function comment(text: string): ListingLine {
  return { text: `// ${text.replace(/\s+/g, " ")}`, uri: null, line: null };
}
