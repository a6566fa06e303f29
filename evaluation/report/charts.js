"use strict";
// Names come from users, so they only ever reach the page as text nodes.

const PALETTE = ["#e69f00", "#d9483b", "#009e73", "#a06cd5", "#3d9be0", "#cc79a7", "#8c6d31", "#7f7f7f"];
const colour = (number) => PALETTE[number] ?? `hsl(${(number * 137.5) % 360} 60% 50%)`;
const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 100 ? 3 : 0 });
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

function unpack(element) {
  const packed = new Blob([bytesOf(element.dataset.packed)]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const swatch = (number) => make("span", { className: "swatch", style: `background:${colour(number)}` });

// Round values that span low to high in about five steps.
function ticks(low, high, least = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1);
  return Array.from({ length: count + 1 }, (_, number) => (first + number) * step);
}

function chart({ title, x, steps, names, lines }) {
  const [left, right, top, bottom] = [58, 545, 10, 200];
  const values = lines.flat();
  const least = values.every(Number.isInteger) ? 1 : 0;
  const ys = ticks(values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b)), least);
  const across = (step) => left + ((right - left) * (step - steps[0])) / (steps.at(-1) - steps[0] || 1);
  const up = (value) => bottom - ((bottom - top) * (value - ys[0])) / (ys.at(-1) - ys[0]);
  const svg = shape("svg", { viewBox: "0 0 560 238", role: "img", "aria-label": title });
  for (const y of ys) {
    svg.append(
      shape("line", { x1: left, x2: right, y1: up(y), y2: up(y), stroke: "#8884" }),
      shape("text", { x: left - 6, y: up(y) + 4, "text-anchor": "end" }, figure(y)),
    );
  }
  for (const step of ticks(steps[0], steps.at(-1), 1).filter((s) => s >= steps[0] && s <= steps.at(-1))) {
    svg.append(shape("text", { x: across(step), y: bottom + 16, "text-anchor": "middle" }, figure(step)));
  }
  svg.append(shape("text", { x: (left + right) / 2, y: bottom + 33, "text-anchor": "middle" }, x));
  lines.forEach((line, number) => {
    const points = line.map((value, at) => `${across(steps[at])},${up(value)}`);
    const style = { fill: "none", stroke: colour(number), "stroke-width": 2, "stroke-linecap": "round" };
    svg.append(shape("polyline", { points: [points[0], ...points].join(" "), ...style }, shape("title", {}, names[number])));
  });
  const key = names.map((name, number) => make("span", { className: "key" }, swatch(number), name));
  return make("figure", {}, make("figcaption", {}, title), svg, ...key);
}

const overview = document.getElementById("charts");
unpack(overview).then((charts) => overview.append(...charts.map(chart)));
