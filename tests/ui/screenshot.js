// Retakes docs/ui.png. Run it as: CHROMIUM=path node tests/ui/screenshot.js

import { fileURLToPath } from "node:url";
import { launchBrowser, open, Stage } from "./stage.js";

const stage = new Stage();
try {
  const url = await stage.demo();
  const browser = await launchBrowser();
  stage.atEnd(() => browser.close());
  const page = await open(stage, browser, `${url}/timeline?last=45s`);
  await page.setViewportSize({ width: 1200, height: 508 });
  await page.getByText("See the cycle").waitFor();
  await page.getByText("was not watching yet").waitFor({ state: "hidden" });
  await page.screenshot({ path: fileURLToPath(new URL("../../docs/ui.png", import.meta.url)) });
} finally {
  await stage.close();
}
