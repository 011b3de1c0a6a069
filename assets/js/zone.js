// Tells the server the browser's time zone, so that History shows local times.
export default (element, act) => {
  const name = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (name && name !== element.dataset.zone) act("set_zone", { name });
};
