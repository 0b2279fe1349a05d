// What all screens share: the server's last status, and the means to have the page drawn again.

export const status = { now: Date.now() / 1000, unit: "GPUs" };

export const redraw = () => dispatchEvent(new Event("redraw"));
