/** The grid of editor groups, as the command `vscode.getEditorLayout` gives it. Sizes are in pixels. */

export interface Layout {
  orientation: number;
  groups: Cell[];
}

interface Cell {
  size: number;
  groups?: Cell[];
}

const COLUMNS = 0;
const NARROW = 260;

export function groupCount(cells: readonly Cell[]): number {
  return cells.reduce((sum, { groups }) => sum + (groups ? groupCount(groups) : 1), 0);
}

/** Narrows every column but the one that holds a group. Groups count from 1, as view columns do. */
export function widened(layout: Layout, group: number): Layout {
  if (layout.orientation !== COLUMNS) return layout;
  const { groups } = layout;
  const wide = groups.find((_, index) => groupCount(groups.slice(0, index + 1)) >= group);
  const spare = groups.reduce((sum, cell) => sum + (cell === wide ? 0 : Math.max(cell.size - NARROW, 0)), 0);
  const sizeOf = (cell: Cell) => (cell === wide ? cell.size + spare : Math.min(cell.size, NARROW));
  return { ...layout, groups: groups.map((cell) => ({ ...cell, size: sizeOf(cell) })) };
}
