// The upload page. A form cannot send a Bearer token or show its progress, so this does.

const [form, drop, files, token, dataset, check, bar, state, refusal, account, links, report, link] =
  "upload drop files token dataset check bar state refusal account links report link"
    .split(" ").map((id) => document.getElementById(id));
let latest = 0;

// Anywhere on the page, or a near miss would open the file in its place.
addEventListener("dragover", (event) => {
  event.preventDefault();
  drop.classList.add("ready");
});
addEventListener("dragleave", () => drop.classList.remove("ready"));
addEventListener("drop", (event) => {
  event.preventDefault();
  drop.classList.remove("ready");
  if (event.dataTransfer.files.length) files.files = event.dataTransfer.files;
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest, button = form.querySelector("button");
  refusal.textContent = "";
  account.replaceChildren();
  links.hidden = true;
  try {
    button.disabled = true;
    const bearer = `Bearer ${token.value.trim()}`;
    const answer = await send(bearer).finally(() => (button.disabled = false));
    if (answer.report_html) show(answer.report_html, answer);
    else await follow(answer, bearer, () => turn === latest);
  } catch (error) {
    if (turn === latest) refusal.textContent = error.message;
  }
  if (turn === latest) [bar.hidden, state.textContent] = [true, ""];
});

function advance(text, value, max) {
  [bar.hidden, state.textContent] = [false, text];
  if (max) Object.assign(bar, { max, value });
  else bar.removeAttribute("value");
}

async function send(bearer) {
  const body = new FormData(), chosen = [...files.files];
  if (chosen.reduce((size, file) => size + file.size, 0) > Number(form.dataset.most)) {
    throw new Error("That is more than one upload may hold. Send it in parts.");
  }
  body.append("dataset", dataset.value);
  body.append("check", check.checked);
  for (const file of chosen) body.append("file", file);
  advance("Sending…");
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", form.action);
    request.setRequestHeader("Authorization", bearer);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) =>
      advance(`Sending… ${Math.floor((100 * loaded) / total)}%`, loaded, total);
    request.upload.onload = () => advance(check.checked ? "Checking…" : "Saving…");
    request.onerror = () =>
      reject(new Error("It could not be sent. Check the connection, and pack any folder as zip."));
    request.onload = () => {
      const answer = request.response;
      if (answer?.files) resolve(answer);
      else reject(new Error(answer?.message ?? `The server answered ${request.status}.`));
    };
    request.send(body);
  });
}

async function follow(answer, bearer, isWanted) {
  // By the page's own address, since the site may have several names.
  const here = `${form.action}s/${answer.id}`;
  const get = async (url) => {
    const response = await fetch(url, { headers: { Authorization: bearer } });
    if (!response.ok) throw new Error(`${(await response.json()).message} The files are safe.`);
    return response;
  };
  Object.assign(link, { href: answer.url, hidden: false });
  [report.hidden, links.hidden] = [true, false];
  for (let pause = 300; !answer.done; pause = Math.min(1.5 * pause, 5000)) {
    if (!isWanted()) return;
    const done = answer.files.filter((file) => file.status !== "waiting").length;
    advance(`Received; you may leave this page. ${answer.summary}`, done, answer.files.length);
    await new Promise((resolve) => setTimeout(resolve, pause));
    answer = await (await get(here)).json();
  }
  const html = await (await get(`${here}/report`)).text();
  if (isWanted()) show(html, answer);
}

// The server has escaped every value in the report.
function show(html, answer) {
  const main = html.slice(html.indexOf("<main>"));
  const parsed = new DOMParser().parseFromString(main, "text/html");
  account.replaceChildren(...parsed.querySelectorAll("main > :not(h1)"));
  URL.revokeObjectURL(report.href);
  report.href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  report.download = `report-${answer.id ?? "check"}.html`;
  [report.hidden, link.hidden, links.hidden] = [false, !answer.url, false];
}
