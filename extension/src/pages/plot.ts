/** A plot with two logarithmic axes, as SVG. The stylesheet gives it the theme's colours. */

import { type Content, type Html, html } from "./html";

export interface Axis {
  title: string;
  /** What must fit. All are positive. */
  values: readonly number[];
  label: (value: number) => string;
}

export type Point = readonly [x: number, y: number];

const [WIDTH, HEIGHT] = [440, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, WIDTH - 16, 24, HEIGHT - 38];
const MOST_TICKS = 7;

export class Scale {
  private readonly low: number;
  private readonly high: number;

  constructor(
    values: readonly number[],
    private readonly start: number,
    private readonly end: number,
  ) {
    const powers = values.map(Math.log10);
    const [least, most] = [Math.min(...powers), Math.max(...powers)];
    const margin = Math.max(0.06 * (most - least), (0.8 - (most - least)) / 2);
    [this.low, this.high] = [least - margin, most + margin];
  }

  get range(): [number, number] {
    return [10 ** this.low, 10 ** this.high];
  }

  at(value: number): number {
    const share = (Math.log10(value) - this.low) / (this.high - this.low);
    return Math.round(10 * (this.start + share * (this.end - this.start))) / 10;
  }

  ticks(): number[] {
    const [least, most] = this.range;
    const span = this.high - this.low;
    const ticks = [];
    for (let power = Math.floor(this.low); power <= this.high; power += Math.ceil(span / MOST_TICKS)) {
      ticks.push(...(span < 2 ? [1, 2, 5] : [1]).map((digit) => digit * 10 ** power));
    }
    return ticks.filter((tick) => least <= tick && tick <= most);
  }
}

export class Plot {
  readonly x: Scale;
  readonly y: Scale;

  constructor(
    private readonly across: Axis,
    private readonly up: Axis,
  ) {
    this.x = new Scale(across.values, LEFT, RIGHT);
    this.y = new Scale(up.values, BOTTOM, TOP);
  }

  line(kind: string, points: readonly Point[]): Html {
    const places = points.map(([x, y]) => `${this.x.at(x)},${this.y.at(y)}`).join(" ");
    return html`<polyline class="${kind}" points="${places}"/>`;
  }

  dot(kind: string, [x, y]: Point, title: string): Html {
    return html`<circle class="${kind}" cx="${this.x.at(x)}" cy="${this.y.at(y)}" r="4"><title>${title}</title></circle>`;
  }

  /** Beside the point, on the side with more room. */
  label([x, y]: Point, text: string, rise = -4): Html {
    const isLeft = this.x.at(x) > (LEFT + RIGHT) / 2;
    return html`<text class="label" x="${this.x.at(x) + (isLeft ? -9 : 9)}" y="${this.y.at(y) - rise}"
text-anchor="${isLeft ? "end" : "start"}">${text}</text>`;
  }

  draw(description: string, ...marks: Content[]): Html {
    const columns = this.x.ticks().map((tick) => {
      const x = this.x.at(tick);
      return html`<path class="grid" d="M${x} ${TOP}V${BOTTOM}"/>
<text x="${x}" y="${BOTTOM + 15}" text-anchor="middle">${this.across.label(tick)}</text>`;
    });
    const rows = this.y.ticks().map((tick) => {
      const y = this.y.at(tick);
      return html`<path class="grid" d="M${LEFT} ${y}H${RIGHT}"/>
<text x="${LEFT - 6}" y="${y + 4}" text-anchor="end">${this.up.label(tick)}</text>`;
    });
    return html`<svg class="plot" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${description}">
${columns}${rows}<path class="axis" d="M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}"/>
<text x="${(LEFT + RIGHT) / 2}" y="${HEIGHT - 5}" text-anchor="middle">${this.across.title}</text>
<text x="0" y="11">${this.up.title}</text>${marks}</svg>`;
  }
}
