// What cannot wait for the modules. This script blocks, so that the first paint already has the chosen theme.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

// Only the modules can send a form in a way that the server takes. One that comes before them is held until they run.
{
  const loading = new AbortController();
  const hold = (event) => {
    event.preventDefault();
    document.addEventListener("DOMContentLoaded", () => event.target.requestSubmit(event.submitter));
  };
  document.addEventListener("submit", hold, { signal: loading.signal });
  document.addEventListener("DOMContentLoaded", () => loading.abort());
}
