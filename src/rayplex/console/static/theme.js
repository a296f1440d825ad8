// A blocking script, so that the first paint already has the chosen theme.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
