// Stands in for transport.js in an exported file: pages come from a store in the file, and the URL is its hash.

const NOT_IN_KEY = ["sample", "present", "source"];
const BASE = "https://export.invalid";

function pageKey(path, pairs) {
  const kept = pairs.filter(([name, value]) => value && !NOT_IN_KEY.includes(name));
  return JSON.stringify([path, kept.sort(([a], [b]) => (a < b ? -1 : 1))]);
}

const packed = Uint8Array.from(atob(document.getElementById("store").textContent), (letter) => letter.charCodeAt(0));
const store = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const storedPages = new Map(store.pages.map(([path, pairs, html]) => [pageKey(path, pairs), html]));
const storedPage = (url) => storedPages.get(pageKey(url.pathname, [...url.searchParams]));

export const currentUrl = () => new URL(location.hash.startsWith("#/") ? location.hash.slice(1) : store.pages[0][0], BASE);
export const historyUrl = (url) => `#${url.pathname}${url.search}`;
export const hasPage = (url) => storedPage(url) !== undefined;
export const stopRuns = () => {};

export async function fetchPage(url) {
  if (!hasPage(url)) return { refusal: { error: "This exported file does not hold that view." } };
  const page = new DOMParser().parseFromString(storedPage(url), "text/html");
  const sample = url.searchParams.get("sample");
  const panel = page.getElementById("sample-panel");
  if (sample !== null && panel) {
    const panels = store.panels[panel.dataset.loader] ?? {};
    if (Object.hasOwn(panels, sample)) panel.outerHTML = panels[sample];
    else panel.querySelector("p").textContent = `This file leaves out the details of sample ${sample}.`;
  }
  if (url.searchParams.has("present")) {
    page.body.classList.add("present");
    page.querySelector(".present-switch").textContent = "Leave presenting";
  }
  return { html: page.documentElement.outerHTML };
}
