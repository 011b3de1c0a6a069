// Lets a link open the page on a tab, as ?tab=history does, or on one conversation, as ?conversation=ID does.

const OPENED_BY = {
  tab: { panel: "shell", name: "open" },
  conversation: { panel: "history", name: "open_conversation" },
};

// Returns the gestures that the address asks for. They are taken out of it, so that a reload stays where the user is.
export function takeLinkedGestures() {
  const address = new URL(location.href);
  const gestures = [];
  for (const [parameter, action] of Object.entries(OPENED_BY)) {
    const value = address.searchParams.get(parameter);
    if (value) gestures.push({ ...action, arguments: { [parameter]: value } });
    address.searchParams.delete(parameter);
  }
  if (gestures.length) history.replaceState(history.state, "", address);
  return gestures;
}
