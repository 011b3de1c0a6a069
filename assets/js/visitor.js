// What this browser holds of a visitor goes when they sign out, in whichever of its tabs they do so.
// The server names the visitor in a cookie, and deletes it on Sign out. Without a password there is no such cookie.
const CHECK_MS = 250;

function cookieValue(name) {
  const pair = document.cookie.split("; ").find((cookie) => cookie.startsWith(`${name}=`));
  return pair?.slice(name.length + 1) ?? "";
}

function clearStorage(storage) {
  for (const key of Object.keys(storage)) if (key.startsWith("workbench")) storage.removeItem(key);
}

// Returns a function that says whether the visitor has signed out. If they have, the tab is emptied first.
export function watchVisitor(cookieName, root) {
  if (!cookieName) return () => false;
  const visitor = cookieValue(cookieName);
  // A tab that was closed or showed another site at the time has missed the Sign out.
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.workbenchVisitor && storage.workbenchVisitor !== visitor) clearStorage(storage);
    storage.workbenchVisitor = visitor;
  }

  function hasSignedOut() {
    if (cookieValue(cookieName) === visitor) return false;
    root.replaceChildren();
    root.remove();
    clearStorage(sessionStorage);
    // All tabs share localStorage, so by now it may belong to the next visitor.
    if (localStorage.workbenchVisitor === visitor) clearStorage(localStorage);
    return true;
  }

  function reloadIfSignedOut() {
    if (!hasSignedOut()) return;
    clearInterval(timer);
    location.reload();
  }

  const timer = setInterval(reloadIfSignedOut, CHECK_MS);
  // The timers of a hidden tab are slowed down, and those of a page kept for the Back button stand still.
  addEventListener("pageshow", reloadIfSignedOut);
  document.addEventListener("visibilitychange", hasSignedOut);
  return hasSignedOut;
}
