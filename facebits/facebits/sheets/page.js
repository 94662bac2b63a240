"use strict";

const COLUMN = 112, HEADING = 30, ROW = 122, GAP = 8; // pixels, as in page.css
const AHEAD = 400; // pixels drawn above and below the window

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
const cards = content.cards.map(([title, note, size, doubt, tiles]) => ({
  title, note, size, doubt, open: false,
  tiles: tiles.map(([id, subject, caption, flagged, crop]) => ({ id, subject, caption, flagged, crop })),
}));
const main = byId("lines");
const pieces = new Map(); // of crops, as far as they were needed
const drawn = new Map(); // elements, by line number
let listed = cards, words = [], lines = [], columns = 0;
let awaited = null; // the last crop in view that the browser has not read yet

// ---- Choosing and ordering cards

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();
const hasAll = (text) => words.every((word) => text.includes(word));
// A face is marked only where its card's name is not what was found.
const isFound = (tile, card) => !hasAll(folded(card.title)) && hasAll(folded(`${tile.id}\n${tile.subject}`));

function matches(card) {
  card.heading ??= folded(`${card.title} ${card.note}`).split(" ");
  card.text ??= folded([card.title, ...card.tiles.flatMap((tile) => [tile.id, tile.subject])].join("\n"));
  // "#12" is that cluster, and not also #120.
  return words.every((word) => (/^#\d+$/.test(word) ? card.heading.includes(word) : card.text.includes(word)));
}

const collator = new Intl.Collator(undefined, { numeric: true });
const isUnnamed = (card) => /^#\d+$/.test(card.title);
const ORDERS = {
  given: () => 0,
  doubt: (a, b) => b.doubt - a.doubt,
  title: (a, b) => isUnnamed(a) - isUnnamed(b) || collator.compare(a.title, b.title),
};

function choose() {
  words = folded(byId("search").value).split(/\s+/).filter(Boolean);
  const onlyFlagged = byId("flagged").checked;
  listed = cards
    .filter((card) => (!onlyFlagged || card.doubt > 0) && (!words.length || matches(card)))
    .sort(ORDERS[byId("order").value]);
  const [some, all] = [listed.length.toLocaleString("en"), cards.length.toLocaleString("en")];
  byId("count").textContent = listed.length ? `Showing ${some} of ${all}` : "Nothing to show";
  scrollTo(0, Math.min(scrollY, document.querySelector("header").offsetHeight));
  layOut();
}

// ---- Placing them. A line is one row of tiles, of several small cards or a part of a large one.

function layOut() {
  columns = Math.max(2, Math.floor(main.clientWidth / COLUMN));
  lines = [];
  let top = 0, free = 0;
  const addLine = (first, last) => {
    lines.push({ top, height: ROW + first * HEADING + last * GAP, first, last, parts: [] });
    top += lines.at(-1).height;
  };
  for (const card of listed) {
    const cells = card.tiles.length + (card.size > card.tiles.length);
    const span = Math.min(columns, cells), rows = card.open ? Math.ceil(cells / columns) : 1;
    for (let row = 0; row < rows; row++) {
      if (span > free) {
        addLine(row === 0, row === rows - 1);
        free = columns;
      }
      lines.at(-1).parts.push({ card, span, cells, start: row * columns });
      free -= span;
    }
  }
  main.style.height = `${top}px`;
  redraw();
}

function redraw() {
  main.replaceChildren();
  drawn.clear();
  awaited = null;
  draw();
}

function draw() {
  const top = -main.getBoundingClientRect().top;
  let first = 0;
  for (let last = lines.length; first < last; ) {
    const middle = (first + last) >> 1;
    if (lines[middle].top + lines[middle].height < top - AHEAD) first = middle + 1;
    else last = middle;
  }
  let end = first;
  while (end < lines.length && lines[end].top < top + innerHeight + AHEAD) end++;
  for (const [number, node] of drawn) {
    if (number < first || number >= end) {
      node.remove();
      drawn.delete(number);
    }
  }
  for (let number = end - 1; number >= first; number--) { // in order, for the Tab key
    if (!drawn.has(number)) {
      drawn.set(number, main.insertBefore(lineNode(lines[number]), drawn.get(number + 1) ?? null));
    }
  }
}

// ---- Drawing them

function node(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // a string becomes text, never markup
  return made;
}

function lineNode(line) {
  const made = node("div", "line", ...line.parts.map((part) => cardNode(part, line)));
  Object.assign(made.style, { top: `${line.top}px`, height: `${line.height}px` });
  return made;
}

function cardNode({ card, span, cells, start }, line) {
  const folds = cells > columns;
  const toggle = () => {
    card.open = !card.open;
    layOut();
  };
  const shown = folds && !card.open ? preview(card, span - 1) : card.tiles.slice(start, start + span);
  const tiles = node("div", "tiles", ...shown.map((tile) => tileNode(tile, card)));
  if (shown.length < span && (!card.open || (line.last && card.size > card.tiles.length))) {
    const hidden = card.size - (card.open ? card.tiles.length : shown.length);
    const count = node("div", "picture", `+${hidden.toLocaleString("en")}`);
    const opens = folds && !card.open;
    const more = node("button", "tile more", count, node("span", "caption", opens ? "show all" : "not on this page"));
    tiles.append(Object.assign(more, { onclick: toggle, disabled: !opens }));
  }
  const made = node("section", `card${line.first ? " first" : ""}${line.last ? " last" : ""}`, tiles);
  made.style.width = `${span * COLUMN - GAP}px`;
  if (line.first) {
    const heading = node("h2", "", node("bdi", "", card.title), node("span", "note", card.note));
    heading.title = `${card.title}\n${card.note}`;
    if (folds && card.open) heading.append(Object.assign(node("button", "", "Show fewer"), { onclick: toggle }));
    made.prepend(heading);
  }
  return made;
}

// What was searched for and the most doubtful, and then some of the surest to compare them with.
function preview(card, count) {
  const having = (found) => card.tiles.filter((tile) => isFound(tile, card) === found);
  const tiles = words.length ? [true, false].flatMap(having) : card.tiles;
  const surest = Math.floor(count / 3);
  return [...tiles.slice(0, count - surest), ...tiles.slice(tiles.length - surest)];
}

function tileNode(tile, card) {
  const marks = `${tile.flagged ? " flagged" : ""}${isFound(tile, card) ? " found" : ""}`;
  const made = node("button", `tile${marks}`, picture(tile), node("bdi", "caption", tile.caption));
  return Object.assign(made, { title: tile.id, onclick: () => showDetails(tile, card) });
}

function picture(tile) {
  const data = tile.crop > 0 && cropOf(tile.crop - 1);
  if (data) return Object.assign(node("img", "picture"), { src: `data:image/jpeg;base64,${data}`, alt: tile.id });
  if (tile.crop > 0) awaited = Math.max(awaited, tile.crop - 1);
  const text = [...tile.id];
  const short = text.length > 60 ? `…${text.slice(-59).join("")}` : tile.id;
  const breakable = short.split(/(?<=[/_])/).flatMap((part) => [part, node("wbr", "")]);
  return node("div", `picture${tile.crop < 0 ? " fault" : ""}`, node("bdi", "", ...breakable));
}

function cropOf(number) {
  const piece = Math.floor(number / content.cropsAPiece);
  if (!pieces.has(piece)) {
    const holder = byId(`crops-${piece}`);
    if (!holder?.nextSibling) return undefined; // it is not read to its end yet
    pieces.set(piece, holder.textContent.split(" "));
  }
  return pieces.get(piece)[number % content.cropsAPiece];
}

function showDetails(tile, card) {
  const facts = {
    Face: tile.id,
    Subject: tile.subject,
    In: [card.title, card.note].filter(Boolean).join(" · "),
    Note: [tile.id, tile.subject].includes(tile.caption) ? "" : tile.caption,
    Photo: tile.crop < 0 ? content.faults[-1 - tile.crop] : "",
  };
  byId("large").replaceChildren(picture(tile));
  byId("facts").replaceChildren(
    ...Object.entries(facts)
      .filter(([, value]) => value)
      .flatMap(([name, value]) => [node("dt", "", name), node("dd", "", node("bdi", "", value))]),
  );
  byId("details").showModal();
}

for (const id of ["search", "order", "flagged"]) byId(id).addEventListener("input", choose);
byId("close").addEventListener("click", () => byId("details").close());
addEventListener("scroll", draw, { passive: true });
addEventListener("resize", layOut);
choose();

// The first crops arrive long before the last.
const arriving = new MutationObserver(() => awaited !== null && cropOf(awaited) && redraw());
arriving.observe(document.body, { childList: true });
