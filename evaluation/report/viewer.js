// Plays the scenes that scenes.py describes.

const part = (id) => document.getElementById(id);
const BOARD_PIXELS = 1360;

// Where the reader was, for Back and reload. Browsers limit how often `history` may be changed.
const place = {
  save(where) {
    try {
      sessionStorage.setItem(location.pathname, JSON.stringify(where));
    } catch {} // storage may be switched off
  },
  load() {
    if (performance.getEntriesByType("navigation")[0]?.type === "navigate") return null;
    try {
      return JSON.parse(sessionStorage.getItem(location.pathname));
    } catch {
      return null;
    }
  },
};

class Viewer {
  constructor() {
    this.canvas = part("board");
    this.pen = this.canvas.getContext("2d");
    this.diagram = new Diagram(part("diagram"), (step) => this.jump(step));
    part("game").onchange = () => this.open();
    part("play").onclick = () => (this.timer ? this.pause() : this.play());
    part("back").onclick = () => this.jump(this.at - 1);
    part("forward").onclick = () => this.jump(this.at + 1);
    part("scrub").oninput = () => this.jump(part("scrub").valueAsNumber);
    part("unit").onchange = () => this.inspect(this.named(part("unit").value));
    // A click on the mark that is chosen already changes nothing, and must still go there.
    part("marks").onchange = part("marks").onclick = () => this.visit(this.scene.marks[part("marks").selectedIndex]);
    this.canvas.onclick = (event) => this.pick(event);
    this.canvas.onkeydown = (event) => {
      const button = { ArrowLeft: "back", ArrowRight: "forward", " ": "play" }[event.key];
      if (button) part(button).click(), event.preventDefault();
    };
    // The browser's own way to restore the choice, after Back, tells the page nothing.
    const last = place.load();
    // The page may have been written again since, with other games.
    const kept = last && part("game").options[last.game]?.text === last.title ? last : {};
    part("game").selectedIndex = kept.game ?? 0;
    this.open(kept);
  }

  named(name) {
    return this.scene.units?.find((unit) => unit.name === name);
  }

  async open({ at = 0, unit, spot, mark } = {}) {
    this.pause();
    const option = part("game").selectedOptions[0];
    const scene = await unpack(option);
    const sources = scene.frames ?? (scene.background ? [scene.background] : []);
    const pictures = sources.map((src) => make("img", { src }));
    await Promise.all(pictures.map((picture) => new Promise((done) => (picture.onload = done))));
    if (!option.selected) return; // another was chosen meanwhile
    Object.assign(this, { option, scene, pictures, at: Math.min(at, scene.steps.length - 1) });
    this.heat = scene.heat && new Uint16Array(bytesOf(scene.heat).buffer);
    this.cell = scene.frames ? 1 : BOARD_PIXELS / Math.max(scene.width, scene.height);
    this.canvas.width = scene.frames ? pictures[0].width : scene.width * this.cell;
    this.canvas.height = scene.frames ? pictures[0].height : scene.height * this.cell;
    part("scrub").max = scene.steps.length - 1;
    part("side").hidden = !scene.units;
    const seat = ({ name, colour, team }) => make("span", { className: "key" }, swatch(colour), team ? `${name}, as ${team}` : name);
    part("players").replaceChildren(...(scene.players ?? []).map(seat));
    part("legend").textContent = scene.legend ?? "";
    part("ending").textContent = scene.ending ?? "";
    const byOwner = [...(scene.units ?? [])].sort((a, b) => (a.owner ?? 0) - (b.owner ?? 0));
    const units = byOwner.map(({ name, owner }) => new Option(owner == null ? name : `${scene.players[owner].name}: ${name}`, name));
    part("unit").replaceChildren(new Option("Click a unit, or choose one", ""), ...units);
    const marks = (scene.marks ?? []).map((mark) => new Option(`${scene.steps[mark.step]}: ${mark.text}`));
    part("marks").replaceChildren(...marks);
    part("marks").hidden = !marks.length;
    const curves = Object.entries(scene.curves ?? {});
    const lines = (rows) => rows.map((y, at) => ({ ...scene.series[at], x: scene.steps, y }));
    part("game-charts").replaceChildren(...curves.map(([title, rows]) => chart({ title, x: "step", lines: lines(rows) })));
    this.select(this.named(unit), spot, mark);
  }

  play() {
    const last = this.scene.steps.length - 1;
    if (this.at === last) this.show(0);
    this.timer = setInterval(() => (this.at < last ? this.show(this.at + 1) : this.pause()), last > 30 ? 70 : 400);
    part("play").textContent = "Pause";
  }

  pause() {
    this.timer = clearInterval(this.timer);
    part("play").textContent = "Play";
  }

  jump(at) {
    this.pause();
    this.show(Math.max(0, Math.min(at, this.scene.steps.length - 1)));
  }

  visit(mark) {
    if (!mark) return;
    this.at = mark.step;
    this.pause();
    this.inspect(this.named(mark.unit), null, mark);
  }

  // Selects, and brings the details onto the screen with the board. The board wins if they do not fit.
  inspect(...choice) {
    this.select(...choice);
    for (const own of [part("facts"), this.canvas]) own.scrollIntoView({ block: "nearest" });
  }

  // A unit, or else the `spot` of an empty cell.
  select(unit, spot = null, mark = null) {
    Object.assign(this, { unit, spot, mark });
    part("unit").value = unit?.name ?? "";
    this.show(this.at);
  }

  pick(event) {
    if (!this.scene.units) return;
    const { clientWidth, clientHeight, width, height } = this.canvas;
    const shown = this.cell * Math.min(clientWidth / width, clientHeight / height);
    const [x, y] = [event.offsetX, event.offsetY].map((offset) => Math.floor(offset / shown));
    if (x >= this.scene.width || y >= this.scene.height) return;
    const here = this.scene.units.filter((unit) => this.row(unit)?.[1] === x && this.row(unit)[2] === y).reverse();
    // A second click on a cell goes on to the unit underneath.
    const unit = here[(here.indexOf(this.unit) + 1) % here.length];
    this.inspect(unit, unit ? null : [x, y]);
  }

  // The unit's latest row at the current step, by bisection.
  row({ track }) {
    let [low, high] = [0, track.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (track[middle][0] <= this.at) low = middle + 1;
      else high = middle;
    }
    return track[low - 1];
  }

  show(at) {
    const { scene } = this;
    this.at = part("scrub").value = at;
    part("step").value = `step ${scene.steps[at]} of ${scene.steps.at(-1)}`;
    place.save({ game: this.option.index, title: this.option.text, at, unit: this.unit?.name, spot: this.spot, mark: this.mark });
    this.diagram.show(scene, this.unit, at);
    if (scene.frames) return this.pen.drawImage(this.pictures[at], 0, 0);
    this.pen.setTransform(this.cell, 0, 0, this.cell, 0, 0);
    this.drawGround();
    for (const unit of scene.units) this.drawUnit(unit, this.row(unit));
    const [, x, y] = (this.unit && this.row(this.unit)) ?? [];
    if (x != null) this.ring([x, y], this.pictures.length ? "#111" : "#fff", 0.75);
    if (this.spot) this.ring(this.spot, "#888", 0.75);
    if (this.mark?.step === at) this.frame(this.mark.at, "#ff2d2d");
    for (const target of this.unit?.targets ?? []) this.frame(target, this.unit.colour);
    this.describe(x == null ? this.spot : [x, y]);
  }

  drawGround() {
    const { pen, heat } = this;
    const { width, height, units } = this.scene;
    pen.fillStyle = "#0d1526";
    pen.fillRect(0, 0, width, height);
    if (this.pictures.length) pen.drawImage(this.pictures[0], 0, 0, width, height);
    for (let cell = 0; heat && cell < width * height; cell++) {
      pen.fillStyle = `rgb(170 215 255 / ${0.05 + 0.55 * Math.min(heat[this.at * width * height + cell] / 500, 1)})`;
      pen.fillRect((cell % width) + 0.03, Math.floor(cell / width) + 0.03, 0.94, 0.94);
    }
    for (const unit of units) {
      pen.fillStyle = unit.colour;
      for (const [x, y] of unit.targets ?? []) pen.fillRect(x + 0.3, y + 0.3, 0.4, 0.4);
    }
  }

  drawUnit(unit, [, x, y, heading, ...fields] = []) {
    if (x == null) return;
    const { pen } = this;
    pen.save();
    pen.translate(x + 0.5, y + 0.5);
    Object.assign(pen, { fillStyle: unit.colour, strokeStyle: "#111", lineWidth: 0.05 });
    pen.beginPath();
    if (unit.shape === "shipyard") {
      Object.assign(pen, { fillStyle: "#0d1526", strokeStyle: unit.colour, lineWidth: 0.14 });
      pen.rect(-0.42, -0.42, 0.84, 0.84);
    } else if (unit.shape === "ship") {
      pen.arc(0, 0, 0.33, 0, 2 * Math.PI);
    } else {
      pen.rotate((heading * Math.PI) / 2);
      for (const point of [[0, -0.56], [0.38, -0.14], [0.38, 0.42], [-0.38, 0.42], [-0.38, -0.14]]) pen.lineTo(...point);
      pen.closePath();
      if (fields.at(-1)) Object.assign(pen, { strokeStyle: "#e00", lineWidth: 0.18 });
    }
    pen.fill();
    pen.stroke();
    if (unit.shape === "ship" && fields[0] > 0) {
      pen.fillStyle = "#fff"; // cargo, as a core that grows
      pen.beginPath();
      pen.arc(0, 0, 0.07 + 0.17 * Math.min(fields[0] / 500, 1), 0, 2 * Math.PI);
      pen.fill();
    }
    pen.restore();
  }

  ring([x, y], strokeStyle, radius) {
    Object.assign(this.pen, { strokeStyle, lineWidth: 5 / this.cell });
    this.pen.beginPath();
    this.pen.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
    this.pen.stroke();
  }

  frame([x, y], strokeStyle) {
    Object.assign(this.pen, { strokeStyle, lineWidth: 6 / this.cell });
    this.pen.strokeRect(x - 0.08, y - 0.08, 1.16, 1.16);
  }

  describe(where) {
    const { scene, unit, at } = this;
    const facts = { ...unit?.facts };
    const values = ((unit && this.row(unit)) ?? []).slice(4);
    scene.fields.forEach((name, number) => number < values.length && (facts[name] = values[number]));
    if (unit || where) facts.position = where ? `row ${where[1]}, column ${where[0]}` : "not on the board";
    if (this.mark?.step === at) facts["in the red frame"] = this.mark.text;
    if (where && this.heat) facts[scene.heat_name] = this.heat[(at * scene.height + where[1]) * scene.width + where[0]];
    part("facts").replaceChildren(...Object.entries(facts).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, `${value}`))));
    const curves = Object.entries(scene.curves);
    const rows = scene.series.map(({ name, colour, out }, number) =>
      make("tr", { className: at >= out ? "out" : "" }, make("td", { className: "text" }, swatch(colour), name), ...curves.map(([, lines]) => make("td", {}, figure(lines[number][at])))),
    );
    part("standing").replaceChildren(make("tr", {}, make("th", {}), ...curves.map(([title]) => make("th", {}, title))), ...rows);
  }
}

if (part("viewer")) new Viewer();
