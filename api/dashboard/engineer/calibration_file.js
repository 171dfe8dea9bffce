// Saves a calibration's file on the user's computer.
import { element } from "../dom.js";
import { request } from "../service.js";

const REVOKE_MS = 60_000;

export async function saveCalibration(path, checksum) {
  const href = URL.createObjectURL(await (await request("GET", path)).blob());
  element("a", { href, download: `calibration-${checksum}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_MS);
}
