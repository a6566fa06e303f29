// The time-distance diagram of a unit's `journey`, as scenes.py describes it.

const DIAGRAM_HEIGHT = 340;

// Where another unit was on these cells: a list of points for each time that it came onto them.
function passages({ track }, positions, width, last) {
  const found = [];
  let points = null;
  track.forEach(([step, x, y, , , speed], at) => {
    const options = x == null ? undefined : positions.get(y * width + x);
    const before = points?.at(-1)[1];
    // A route may pass a cell twice, and a unit may leave it and join it further on.
    const next = options?.find((position) => Math.abs(position - before) <= 1);
    if (!options) return void (points = null);
    if (next == null) found.push((points = []));
    points.push([step, next ?? options[0]]);
    if (!speed) points.push([(track[at + 1]?.[0] ?? last + 1) - 1, next ?? options[0]]);
  });
  return found;
}

class Diagram {
  // `jump(step)` is called on a click.
  constructor(figure, jump) {
    Object.assign(this, { figure, jump });
    [this.caption, this.holder, this.keys] = figure.children;
    new ResizeObserver(() => this.draw()).observe(this.holder);
  }

  show(scene, chosen, at) {
    const unit = chosen ?? scene.units?.[scene.featured];
    const changed = unit !== this.unit;
    Object.assign(this, { scene, unit, at });
    this.figure.hidden = !unit?.journey;
    if (changed) this.draw();
    else this.moveCursor();
  }

  moveCursor() {
    this.cursor?.setAttribute("transform", `translate(${this.across(this.at)})`);
  }

  draw() {
    const { scene, unit } = this;
    const width = this.holder.clientWidth;
    if (!unit?.journey || !width) return;
    const { cells, run, plan, due, awaited } = unit.journey;
    const [left, right, top, bottom] = [44, width - 12, 12, DIAGRAM_HEIGHT - 38];
    const last = scene.steps.at(-1);
    const ends = [...run, ...plan].map(([step]) => step).concat(due.map(([step]) => Math.min(step, last)));
    const [start, end] = [ends.reduce((a, b) => Math.min(a, b)), ends.reduce((a, b) => Math.max(a, b))];
    const margin = Math.max((end - start) / 30, 1);
    const [from, to] = [Math.max(start - margin, 0), end + margin];
    const across = (this.across = (step) => left + ((right - left) * (step - from)) / (to - from));
    const up = (cell) => bottom - 6 - ((bottom - top - 12) * cell) / (cells.length - 1 || 1);
    const line = (points, style, name) =>
      shape("polyline", { points: points.map(([step, cell]) => `${across(step)},${up(cell)}`).join(" "), fill: "none", "stroke-linecap": "round", "stroke-linejoin": "round", ...style }, shape("title", {}, name));

    const title = `Plan and run of ${unit.name}`;
    const svg = shape("svg", { width, height: DIAGRAM_HEIGHT, role: "img", "aria-label": title });
    for (const cell of ticks(0, cells.length - 1, 1).filter((own) => own < cells.length)) {
      svg.append(
        shape("line", { x1: left, x2: right, y1: up(cell), y2: up(cell), stroke: "#8883" }),
        shape("text", { x: left - 5, y: up(cell) + 4, "text-anchor": "end" }, tick(cell)),
      );
    }
    for (const step of ticks(from, to, 1).filter((own) => own >= from && own <= to)) {
      svg.append(shape("text", { x: across(step), y: bottom + 16, "text-anchor": "middle" }, tick(step)));
    }
    svg.append(
      shape("text", { x: (left + right) / 2, y: bottom + 33, "text-anchor": "middle" }, "step"),
      shape("text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "cells along its route"),
    );
    // An inner svg hides what lies outside it.
    const box = [left, top, right - left, bottom - top];
    const area = shape("svg", { x: left, y: top, width: box[2], height: box[3], viewBox: box.join(" ") });
    const positions = new Map();
    cells.forEach((cell, at) => positions.set(cell, [...(positions.get(cell) ?? []), at]));
    const [labels, above] = [[], []];
    const waitsAt = run.filter(([, cell], at) => cell === run[at - 1]?.[1]);
    const gap = ([step, cell]) => Math.min(...waitsAt.map(([end, there]) => Math.hypot(across(step) - across(end) + 30, up(cell) - up(there) + 20)));
    scene.units.forEach((other, number) => {
      if (other === unit) return;
      const cause = awaited.includes(number);
      const seen = passages(other, positions, scene.width, last).filter((points) => points.at(-1)[0] >= from && points[0][0] <= to);
      const style = cause ? { class: "awaited", stroke: "currentColor", opacity: 0.75, "stroke-width": 1.5 } : { stroke: "#8887" };
      const lines = seen.map((points) => line([points[0], ...points], style, other.name));
      if (cause) above.push(...lines);
      else area.append(...lines);
      const inside = cause ? seen.flat().map(([step, cell]) => [Math.min(Math.max(step, from), to), cell]) : [];
      if (inside.length) labels.push([other.name, inside.reduce((a, b) => (gap(b) < gap(a) ? b : a))]);
    });
    run.forEach(([step, cell, phase], at) => {
      const { name, colour } = scene.phases[phase];
      if (at) area.append(line([run[at - 1], [step, cell]], { class: "run", stroke: colour, "stroke-width": 5 }, `${name}, until step ${step}`));
    });
    area.append(...above, line(plan, { class: "plan", stroke: "currentColor", "stroke-width": 1.5, "stroke-dasharray": "6 5" }, "plan"));
    for (const [step, cell] of due) {
      area.append(shape("path", { class: "due", d: `M${across(step)} ${up(cell) - 6}l5 6l-5 6l-5 -6z`, fill: "currentColor" }, shape("title", {}, `due at step ${step}`)));
    }
    const taken = [];
    for (const [name, [step, cell]] of labels) {
      const [x, y] = [Math.min(across(step) + 4, right - 52), Math.max(up(cell) - 5, top + 11)];
      if (taken.some(([a, b]) => Math.abs(a - x) < 54 && Math.abs(b - y) < 13)) continue;
      taken.push([x, y]);
      area.append(shape("text", { class: "label", x, y }, name));
    }
    area.append((this.cursor = shape("line", { y1: top, y2: bottom, stroke: "#888", "pointer-events": "none" })));
    svg.append(area);
    svg.onclick = (event) => this.jump(Math.round(from + ((to - from) * (event.clientX - svg.getBoundingClientRect().left - left)) / (right - left)));
    this.moveCursor();
    this.holder.replaceChildren(svg);
    this.caption.textContent = `${title}: ${unit.facts.outcome}, delay ${unit.facts.delay}`;
    const used = scene.phases.filter((_, phase) => run.slice(1).some((point) => point[2] === phase));
    this.keys.replaceChildren(...used.map(({ name, colour }) => make("span", { className: "key" }, swatch(colour), name)));
  }
}
