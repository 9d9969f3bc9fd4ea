const all = (query, root = document) => [...root.querySelectorAll(query)];
const shown = (element) => !element.closest("[hidden]");
const form = document.getElementById("filters");
const selects = all("select", form);
const tagged = all("[data-tags]").map((element) => [element, JSON.parse(element.dataset.tags)]);
const targetOf = (hash) => document.getElementById(hash.slice(1));
const csvFiles = new Map(); // for each link: its header, its records and each record's fields

// Many inline workloads, as `bench --random` makes, share one entry of the Workload menu.
const GENERATED = "generated problems";
const MAX_INLINE = 12;
const isInline = (workload) => /(^|,)shape=/.test(workload);
const matches = (values, choice) => (choice === GENERATED ? values.some(isInline) : values.includes(choice));

function applyFilters() {
  const holders = all(".block, .panel, .part");
  for (const holder of holders) holder.hidden = false;
  for (const [element, tags] of tagged) {
    element.hidden = selects.some(({ name, value }) => name in tags && !matches(tags[name], value));
  }
  const filtered = selects.some((select) => select.value);
  for (const holder of holders) {
    holder.hidden ||= !all(holder.matches(".part") ? resultsOfPart() : ".item", holder).some(shown) && filtered;
  }
  for (const holder of all("section, .card")) holder.classList.toggle("empty", !all(".item", holder).some(shown));
  for (const card of all(".card")) card.classList.toggle("alarm", all("li.alarm", card).some(shown));
  for (const count of all(".count")) {
    count.textContent = `(${all(".item", count.closest(".block")).filter(shown).length})`;
  }
  for (const list of all("[data-limit]")) fold(list);
  for (const link of all("nav a")) link.hidden = !shown(targetOf(link.hash)) || targetOf(link.hash).matches(".empty");
  const parts = all(".part");
  document.getElementById("nothing").hidden = parts.some(shown);
  const onlyReference = parts.length > 1 && parts[0].hidden && !parts[1].hidden;
  for (const note of all("#elsewhere")) note.hidden = !onlyReference;
  if (onlyReference) parts[1].open = true;
  form.querySelector("button").hidden = !filtered;
  for (const link of csvFiles.keys()) filterCsv(link);
  history.replaceState(selects.map((select) => select.value), "");
}

// The items that keep a part in view. Correctness ignores the Workload menu, so it counts only if that is unset.
function resultsOfPart() {
  const correctness = form.elements.workload.value ? ", [id$=correctness]" : "";
  return `section:not([id$=machines]${correctness}) .item`;
}

// A list shows its first items and a button for the rest, unless only one would be left out.
function fold(list) {
  const items = all(".item", list).filter(shown);
  const limit = Number(list.dataset.limit);
  const folded = !list.dataset.expanded && items.length > limit + 1;
  items.forEach((item, position) => item.classList.toggle("beyond", folded && position >= limit));
  const button = list.querySelector(".more");
  button.hidden = !folded;
  button.textContent = `Show ${items.length - limit} more`;
}

function expand(list) {
  list.dataset.expanded = "yes";
  fold(list);
}

// Runs `change`, then scrolls so that what the reader was looking at stays put, or else its panel or section.
function keepingPlace(change) {
  const bar = form.getBoundingClientRect();
  const inView = (element) => element.checkVisibility() && element.getBoundingClientRect().bottom > bar.bottom;
  const place = [];
  let element = bar.top === 0 ? all(".conclusions, section").find(inView) : null;
  while (element) {
    place.unshift([element, element.getBoundingClientRect().top]);
    element = all(".panel, .item", element).find(inView);
  }
  change();
  const position = place.findIndex(([element]) => element.checkVisibility());
  if (position < 0) {
    if (place.length) scrollTo(0, 0);
    return;
  }
  const [survivor, top] = place[position];
  scrollBy(0, survivor.getBoundingClientRect().top - (position ? Math.max(top, bar.bottom) : top));
}

// Each entry of the browser's history keeps its own filters.
function restoreFilters() {
  history.state?.forEach((value, position) => (selects[position].value = value));
  applyFilters();
}

function clearFilters() {
  for (const select of selects) select.value = "";
  applyFilters();
}

function reveal(hash) {
  const target = targetOf(hash);
  if (!target) return;
  if (!shown(target)) clearFilters();
  for (let element = target; element; element = element.parentElement) {
    if (element.matches("details")) element.open = true;
    if (element.matches(".beyond")) expand(element.closest("[data-limit]"));
  }
  target.scrollIntoView();
}

// A CSV file is stored compressed, and its link gives that file until it is unpacked here.
async function unpackCsv(link) {
  const bytes = Uint8Array.from(atob(link.href.split(",")[1]), (character) => character.charCodeAt(0));
  const text = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
  const [header, ...records] = text.match(/(?:"[^"]*"|[^"\n])*\n/g);
  const fieldsOf = (record) =>
    [...record.matchAll(/((?:"[^"]*")+|[^,\n]*)[,\n]/g)].map(([, field]) =>
      field.replace(/^"|"$/g, "").replaceAll('""', '"').replace(/^'(?=\s*[=+@-])/, ""),
    );
  csvFiles.set(link, { header, names: fieldsOf(header), records, fields: records.map(fieldsOf) });
  link.download = link.download.replace(/\.gz$/, "");
  filterCsv(link);
}

// Points the link at the records that the filters keep, so that "Save link as" gives what a click gives.
function filterCsv(link) {
  if (!shown(link)) return;
  const { header, names, records, fields } = csvFiles.get(link);
  const kept = records.filter((_, row) =>
    selects.every(({ name, value }) => {
      const field = fields[row][names.indexOf(name)];
      return !value || !field || matches([field], value);
    }),
  );
  link.href = `data:text/csv;charset=utf-8,${encodeURIComponent(header + kept.join(""))}`;
}

// A table that fits scrolls with the page, under its column heads. A wider one scrolls in a box, and says so.
function fitTables() {
  document.documentElement.style.setProperty("--filters-height", `${form.offsetHeight}px`);
  const boxes = all(".scroll").filter((box) => box.checkVisibility());
  const wide = boxes.map((box) => box.firstElementChild.offsetWidth > box.offsetWidth + 1);
  boxes.forEach((box, position) => (box.closest(".block").dataset.fit = wide[position] ? "wide" : "fits"));
}

// The user's own values come first. Those that only the reference results have are set apart.
function fillMenu(select) {
  const valuesIn = (pairs) => [...new Set(pairs.flatMap(([, tags]) => tags[select.name] ?? []))].filter(Boolean).sort();
  const entries = (values) =>
    values.filter(isInline).length > MAX_INLINE ? [...values.filter((value) => !isInline(value)), GENERATED] : values;
  const own = entries(valuesIn(tagged.filter(([element]) => element.closest("main"))));
  const others = entries(valuesIn(tagged.filter(([element]) => !element.closest("main"))));
  const groups = { "In your results": own, "Only in the reference results": others.filter((value) => !own.includes(value)) };
  const grouped = Object.values(groups).every((values) => values.length);
  for (const [label, values] of Object.entries(groups)) {
    const parent = grouped ? select.appendChild(Object.assign(document.createElement("optgroup"), { label })) : select;
    parent.append(...values.map((value) => new Option(value, value)));
  }
  select.parentElement.hidden = select.options.length < 3;
}

async function copy(button) {
  const code = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // the browser allows no copying from this address
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

selects.forEach(fillMenu);
form.hidden = !selects.some((select) => !select.parentElement.hidden);
for (const button of all(".copy")) button.hidden = false;
form.addEventListener("change", () => keepingPlace(applyFilters));
form.addEventListener("reset", () => keepingPlace(clearFilters));
document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  else if (target.matches("a[href^='#']") && target.hash === location.hash) reveal(target.hash);
  else if (target.matches(".more")) expand(target.closest("[data-limit]"));
});
addEventListener("popstate", () => {
  const followedLink = history.state === null;
  restoreFilters();
  if (followedLink) reveal(location.hash);
});
addEventListener("pageshow", restoreFilters);
restoreFilters();
fitTables();
reveal(location.hash);
new ResizeObserver(() => requestAnimationFrame(fitTables)).observe(document.body);
all(".csv").forEach(unpackCsv);
