// Puts a drawing together from the parts of the last one and the server's changes. Its other side is ui/frame/changes.py.

// Returns the new drawing's parts. Joined, they are the page's HTML.
export function applyChanges(oldParts, changes) {
  return changes.map((change) => {
    if (typeof change === "string") return change;
    if (typeof change === "number") return oldParts[change];
    const [oldIndex, keptAtStart, keptAtEnd, between] = change;
    const old = oldParts[oldIndex];
    return old.slice(0, keptAtStart) + between + old.slice(old.length - keptAtEnd);
  });
}
