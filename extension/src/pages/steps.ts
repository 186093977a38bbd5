/** The path of a search. */

import type { Step } from "../protocol";
import { type Content, html, note, prose } from "./html";

export function stepList(steps: readonly Step[]): Content {
  const items = steps.map(
    ({ description, why, gainText }) =>
      html`<li>${prose(description)} <span class="badge" title="The gain over the step before">forecast ${gainText}</span>
${why && note(why)}</li>`,
  );
  return steps.length > 0 && html`<ol>${items}</ol>`;
}
