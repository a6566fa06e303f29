"use strict";
// Names come from users, so they only ever reach the page as text nodes.

const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 100 ? 3 : 0 });
const tick = (value) => (Math.abs(value) < 1e4 ? figure(value) : value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }));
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

const swatch = (colour) => (colour ? make("span", { className: "swatch", style: `background:${colour}` }) : "");

const span = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
const [PLOT_HEIGHT, ROW_HEIGHT, AXIS_HEIGHT] = [238, 40, 38];
const MOST_OPEN_KEYS = 12;

// Round values that span low to high in about five steps.
function ticks(low, high, least = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1);
  return Array.from({ length: count + 1 }, (_, number) => (first + number) * step);
}

// Each line has a `name`, a `colour`, `x` and `y`, and may have a band from `low` to `high`.
function plot({ title, x, lines }, width) {
  const [left, right, top, bottom] = [52, width - 22, 10, PLOT_HEIGHT - AXIS_HEIGHT];
  const values = lines.flatMap((line) => [...line.y, ...(line.low ?? []), ...(line.high ?? [])]);
  const ys = ticks(...span(values), values.every(Number.isInteger) ? 1 : 0);
  const [first, last] = span(lines.flatMap((line) => line.x));
  const across = (step) => left + ((right - left) * (step - first)) / (last - first || 1);
  const up = (value) => bottom - ((bottom - top) * (value - ys[0])) / (ys.at(-1) - ys[0]);
  const svg = shape("svg", { width, height: PLOT_HEIGHT, role: "img", "aria-label": title });
  for (const y of ys) {
    svg.append(
      shape("line", { x1: left, x2: right, y1: up(y), y2: up(y), stroke: "#8884" }),
      shape("text", { x: left - 6, y: up(y) + 4, "text-anchor": "end" }, tick(y)),
    );
  }
  for (const step of ticks(first, last, 1).filter((s) => s >= first && s <= last)) {
    svg.append(shape("text", { x: across(step), y: bottom + 16, "text-anchor": "middle" }, tick(step)));
  }
  svg.append(shape("text", { x: (left + right) / 2, y: bottom + 33, "text-anchor": "middle" }, x));
  for (const line of lines) {
    const points = (heights) => heights.map((value, at) => `${across(line.x[at])},${up(value)}`);
    if (line.low) {
      const band = [...points(line.low), ...points(line.high).reverse()].join(" ");
      svg.append(shape("polygon", { points: band, fill: line.colour, opacity: 0.2 }));
    }
    const path = [points(line.y)[0], ...points(line.y)].join(" ");
    const style = { fill: "none", stroke: line.colour, "stroke-width": line.y.length > 1 ? 2 : 7, "stroke-linecap": "round" };
    svg.append(shape("polyline", { points: path, ...style }, shape("title", {}, line.name)));
  }
  return svg;
}

// Each row has a `name`, a `colour`, a `score`, the `points` that it sums up, and any `interval`.
function intervals({ title, x, rows }, width) {
  const [left, right, bottom] = [22, width - 22, rows.length * ROW_HEIGHT];
  const xs = ticks(...span(rows.flatMap((row) => [row.score, ...row.points, ...(row.interval ?? [])])));
  const across = (value) => left + ((right - left) * (value - xs[0])) / (xs.at(-1) - xs[0]);
  const svg = shape("svg", { width, height: bottom + AXIS_HEIGHT, role: "img", "aria-label": title });
  for (const value of xs) {
    svg.append(
      shape("line", { x1: across(value), x2: across(value), y1: 0, y2: bottom, stroke: "#8884" }),
      shape("text", { x: across(value), y: bottom + 16, "text-anchor": "middle" }, tick(value)),
    );
  }
  svg.append(shape("text", { x: width / 2, y: bottom + 33, "text-anchor": "middle" }, x));
  rows.forEach(({ name, colour, score, interval, points }, at) => {
    const y = at * ROW_HEIGHT + 27;
    const bar = interval && { class: "interval", x1: across(interval[0]), x2: across(interval[1]), y1: y, y2: y, stroke: colour, "stroke-width": 14, opacity: 0.6 };
    svg.append(
      shape("text", { x: left + 4, y: y - 13 }, name),
      ...(bar ? [shape("line", bar)] : []),
      ...points.map((point) => shape("circle", { cx: across(point), cy: y, r: 2.5, fill: "currentColor", opacity: 0.7 })),
      shape("line", { class: "score", x1: across(score), x2: across(score), y1: y - 10, y2: y + 10, stroke: "currentColor", "stroke-width": 2 }, shape("title", {}, figure(score))),
    );
  });
  return svg;
}

// Drawn at the width that it has, so that its text keeps its size on a phone.
function chart(data) {
  const [draw, height] = data.rows ? [intervals, data.rows.length * ROW_HEIGHT + AXIS_HEIGHT] : [plot, PLOT_HEIGHT];
  const holder = make("div", { className: "plot", style: `height:${height}px` });
  new ResizeObserver(() => holder.clientWidth && holder.replaceChildren(draw(data, holder.clientWidth))).observe(holder);
  // Among many lines, colour alone cannot tell which is whose.
  const point = (at, on) => () => holder.querySelectorAll("polyline")[at]?.classList.toggle("pointed", on);
  const keys = (data.lines ?? []).map(({ name, colour }, at) =>
    make("span", { className: "key", onmouseenter: point(at, true), onmouseleave: point(at, false) }, swatch(colour), name),
  );
  const folded = () => make("details", {}, make("summary", {}, `${keys.length} lines. Point at a name to see its own.`), ...keys);
  return make("figure", {}, make("figcaption", {}, data.title), holder, ...(keys.length > MOST_OPEN_KEYS ? [folded()] : keys));
}

const overview = document.getElementById("charts");
unpack(overview).then((charts) => overview.append(...charts.map(chart)));
