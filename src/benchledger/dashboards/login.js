// The server cuts a tab off when its login ends. This also takes what it shows off the screen.

// A tab that is on its way to the provider's own logout must not be called back by the reload.
let leftAt = 0;
addEventListener("beforeunload", () => (leftAt = Date.now()));

let hasLogin = false;
setInterval(async () => {
  hasLogin ||= document.querySelector(".st-key-account") !== null;
  if (!hasLogin) return;
  const reply = await fetch("./_stcore/host-config").catch(() => null);
  if ([401, 403].includes(reply?.status) && Date.now() > leftAt + 10000) location.reload();
}, 2000);
