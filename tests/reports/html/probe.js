// Uses the page as a reader would, and replaces it by what was seen, as JSON.
addEventListener("load", async () => {
  const visible = (query) => [...document.querySelectorAll(query)].filter((e) => e.checkVisibility());
  const texts = (query) => visible(query).map((e) => e.textContent.trim());
  const after = (event, act) => new Promise((done) => (addEventListener(event, done, { once: true }), act()));
  const menu = (name) => document.querySelector(`select[name=${name}]`);
  const choose = (name, value) => {
    menu(name).value = value;
    menu(name).dispatchEvent(new Event("change", { bubbles: true }));
  };
  const download = (link) => decodeURIComponent(link.href.split(",")[1]); // with no click, as "Save link as"
  const state = () => ({
    menu: menu("workload").value,
    points: texts("main .card li"),
    sections: visible("main section:not(.empty)").map((e) => e.id),
    notes: visible("main section .no-match").map((e) => e.parentElement.id),
    cards: visible("main .card").length,
    rows: visible("#speedups tbody th").map((e) => e.firstChild.textContent),
    counts: texts("#speedups .count"),
    sources: visible("#machines tbody th").map((e) => e.textContent),
    csv: visible("#speedups .csv").slice(0, 1).map(download),
    deadLinks: visible("main a[href^='#']").filter((a) => document.querySelector(a.hash).closest("[hidden]")).length,
    nothing: visible("#nothing").length,
  });
  const filtered = (choices) => {
    for (const name in choices) choose(name, choices[name]);
    const result = state();
    document.querySelector("#filters button").click();
    return result;
  };

  while (document.querySelector(".csv[download$='.gz']")) await new Promise((done) => setTimeout(done, 10));
  document.body.style.width = "375px";
  fitTables();
  const seen = {
    title: document.title,
    text: document.body.textContent,
    images: [...document.images].map((image) => image.naturalWidth),
    overflow: document.body.scrollWidth - document.body.clientWidth,
    before: state(),
    workload: filtered({ workload: "seed_rows" }),
    op: filtered({ op: "frac" }),
    neither: filtered({ op: "frac", workload: "seed_rows" }),
    after: state(),
  };

  seen.menu = [...menu("workload").options].map((option) => option.value);
  for (const fold of document.querySelectorAll("#speedups details.block")) fold.open = true;
  seen.generated = filtered({ workload: "generated problems" });
  for (const fold of document.querySelectorAll("#speedups details.block")) fold.open = false;

  document.querySelector("#filters").style.position = "sticky"; // as in a wide window
  const row = visible("#speedups tbody tr").find((e) => e.textContent.includes("seed_rows"));
  row.scrollIntoView();
  scrollBy(0, row.getBoundingClientRect().top - document.querySelector("#filters").offsetHeight);
  const top = row.getBoundingClientRect().top;
  choose("workload", "seed_rows");
  seen.moved = Math.abs(row.getBoundingClientRect().top - top);
  choose("workload", "");

  const link = document.querySelector("#correctness td a");
  const finding = document.querySelector(link.hash);
  await after("popstate", () => link.click());
  seen.opened = finding.open;
  finding.open = false;
  link.click();
  seen.reopened = finding.open;
  navigator.clipboard.writeText = async (text) => (seen.copied = text);
  finding.querySelector(".copy").click();
  choose("workload", "seed_rows");
  await after("popstate", () => history.back());
  seen.back = state();
  await after("popstate", () => history.forward());
  seen.forward = state();
  document.body.textContent = JSON.stringify(seen);
});
