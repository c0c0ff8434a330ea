// Under each result of a search, quote the passage of its page that best matches the query.
// surrogatebook/site/search_passages.py writes SEARCH_PASSAGES. The rest is Sphinx's own search.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const CHARACTERS_BEFORE = 100;
  const CHARACTERS_IN_ALL = 260;

  const results = document.getElementById("search-results");
  if (!results) return;
  const query = new URLSearchParams(location.search).get("q") ?? "";
  const words = splitQuery(query.toLowerCase()).filter((word) => !stopwords.includes(word));
  const patterns = words.map(patternFor);
  const anyWord = new RegExp(`(${patterns.map((pattern) => pattern.source).join("|")})`, "iu");

  // A number must match in full. A word may have any ending.
  function patternFor(word) {
    if (/^[\d.,]+$/.test(word)) {
      const number = word.replace(/\.$/, "").replaceAll(".", "\\.");
      return new RegExp(`(?<!\\d[.,]?)${number}(?![.,]?\\d)`, "u");
    }
    const stem = new Stemmer().stemWord(word);
    return new RegExp(`(?<!\\p{Letter})(?:${word}|${stem})\\p{Letter}*`, "iu");
  }

  // The first of those with the most words of the query. If only code has them, that is the first.
  function bestOf(passages) {
    const scores = passages.map(([, text]) => patterns.filter((each) => each.test(text)).length);
    return passages[scores.indexOf(Math.max(...scores))];
  }

  function excerptOf(text) {
    const start = text.lastIndexOf(" ", text.search(anyWord) - CHARACTERS_BEFORE) + 1;
    const end = text.indexOf(" ", start + CHARACTERS_IN_ALL);
    const opening = start > 0 ? "… " : "";
    return opening + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
  }

  function snippetOf(text) {
    const snippet = document.createElement("p");
    snippet.className = "context";
    // The pattern has one group, so every second part is a match.
    for (const [index, part] of excerptOf(text).split(anyWord).entries()) {
      const span = snippet.appendChild(document.createElement("span"));
      span.textContent = part;
      span.classList.toggle("highlighted", index % 2 === 1);
    }
    return snippet;
  }

  function addSnippets() {
    // A result from the API has its own description after the link.
    for (const link of results.querySelectorAll("li > a:only-child")) {
      const [page, section] = link.getAttribute("href").split(/\.html#?/);
      const onPage = SEARCH_PASSAGES[page];
      const inSection = onPage.filter(([anchor]) => anchor === section);
      const best = bestOf(inSection.length ? inSection : onPage);
      if (!best) continue;
      const [anchor, text] = best;
      if (!section) link.setAttribute("href", `${page}.html#${anchor}`);
      link.after(snippetOf(text));
    }
  }

  new MutationObserver(addSnippets).observe(results, { childList: true, subtree: true });
});
