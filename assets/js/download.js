// Hands text from Python to the browser as a file, without a copy on the server's disk.
watch("value", () => {
  const { name, text } = props.value ?? {};
  if (!name) return;
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([text])) });
  link.click();
  URL.revokeObjectURL(link.href);
});
