"""The browser's side of a drawing that is sent as changes, as drawing.js does it."""


def apply_changes(old_parts, changes):
    parts = []
    for change in changes:
        if isinstance(change, str):
            parts.append(change)
        elif isinstance(change, int):
            parts.append(old_parts[change])
        else:
            old_index, kept_at_start, kept_at_end, between = change
            units = old_parts[old_index].encode("utf-16-le", "surrogatepass")
            start = units[: 2 * kept_at_start].decode("utf-16-le", "surrogatepass")
            end = units[len(units) - 2 * kept_at_end :].decode("utf-16-le", "surrogatepass")
            parts.append(start + between + end)
    return parts
