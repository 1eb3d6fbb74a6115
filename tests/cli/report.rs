//! The page that `tenon simulate --report` writes, as a real browser lays it out.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

const HOSTILE_NAME: &str = "</title></svg><img><script>&amp;\"";

/// Loads the page at a desktop's width and at a phone's, and writes down what the browser made of it.
const PROBE: &str = r#"<!DOCTYPE html><iframe src="page.html" width="1200"></iframe><iframe src="page.html" width="390"></iframe>
<script>onload = () => { document.body.textContent = encodeURIComponent(JSON.stringify([frames[0], frames[1]].map(view => {
  const all = selector => [...view.document.querySelectorAll(selector)], root = view.document.documentElement;
  const shown = mark => ({title: mark.textContent, box: (({x, width, y, height}) => [x, width, y, height])(mark.getBBox()),
    paint: view.getComputedStyle(mark)[mark.tagName == "rect" ? "fill" : "stroke"]});
  const clipped = text => { const own = text.getBoundingClientRect(), plot = text.ownerSVGElement.getBoundingClientRect();
    return own.left < plot.left || own.right > plot.right || own.top < plot.top || own.bottom > plot.bottom; };
  return {names: all("tbody th").map(cell => cell.textContent), figures: all("tbody td").map(cell => cell.textContent),
    plots: all("svg").length, marks: all(".line, rect").map(shown), clipped: all("text").filter(clipped).length,
    foreign: all("img, script, link, [src], [href]").length + view.performance.getEntriesByType("resource").length,
    overflow: root.scrollWidth - root.clientWidth};
}))); };</script>"#;

/// From PATH or, for root on a fresh Debian machine, from its packages.
fn chromium(is_root: bool) -> PathBuf {
    let find =
        || ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(|name| which::which(name).ok());
    if find().is_none() && is_root && which::which("apt-get").is_ok() {
        for words in ["update -q", "install -qy --no-install-recommends chromium"] {
            let mut apt = Command::new("apt-get");
            Outcome::from(apt.args(words.split(' ')).env("DEBIAN_FRONTEND", "noninteractive").output().unwrap()).text();
        }
    }
    find().expect("put Chromium on PATH, or run .ci/run, which installs it")
}

fn render(scenario: &Scenario) -> Vec<Value> {
    let is_root = std::os::unix::fs::MetadataExt::uid(&scenario.path("probe.html").metadata().unwrap()) == 0;
    let mut browser = Command::new(chromium(is_root));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]);
    browser.args(["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]);
    // Chromium refuses to start its sandbox as root.
    browser
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", scenario.path("profile").display()));
    let dom = Outcome::from(browser.arg(scenario.path("probe.html")).output().unwrap()).text();
    let encoded = dom.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).expect(&dom).0;
    let decoded = reqwest::Url::parse(&format!("about:blank?{encoded}")).unwrap();
    serde_json::from_str(&decoded.query_pairs().next().expect(&dom).0).expect(&dom)
}

#[test]
fn the_page_plots_every_run_fits_a_phone_and_keeps_names_as_text() {
    let window = "disruption: {windows: [{schedule: '0 6 * * *', duration: 4h}]}";
    let scenario = Scenario::new(node_pool("default", ""))
        .file("window.yaml", node_pool("default", window))
        .file("trace.csv", "name,start,end,cpu,memory\na,0,43200,1,1Gi\nb,0,3600,7,1Gi\n")
        .file("probe.html", PROBE);
    let mut simulate = scenario.command("simulate -f cluster.yaml --catalog catalog.csv --trace trace.csv -o json");
    simulate.args(["--report", "page.html", "--compare", &format!("{}=window.yaml", HOSTILE_NAME)]);
    let (runs, name) = (Outcome::from(simulate.output().unwrap()).json()["runs"].take(), HOSTILE_NAME);

    for view in render(&scenario) {
        assert_eq!(view["names"], serde_json::json!(["default", name]));
        assert_eq!([&view["plots"], &view["foreign"], &view["clipped"], &view["overflow"]], [5, 0, 0, 0], "{view}");
        assert_eq!(view["figures"][0], format!("${:.2}", runs[0]["cost"].as_f64().unwrap()));
        let marks = view["marks"].as_array().unwrap();
        assert!(marks.iter().all(|mark| mark["paint"] != "none" && mark["paint"] != "rgb(0, 0, 0)"), "{view}");
        let boxes = |title: &str| -> Vec<[f64; 4]> {
            let titled = marks.iter().filter(|mark| mark["title"].as_str().unwrap().contains(title));
            titled.map(|mark| serde_json::from_value(mark["box"].clone()).unwrap()).collect()
        };
        let [left, width, _, height] = boxes(&format!("{name}: cost"))[0];
        assert!(width > 900.0 && height > 100.0 && boxes(": lower bound").len() == 2, "{view}");
        // In hours from the start: the window is shut before 6 and after 10, and the second run's move waits for it.
        let hour = |x: f64| ((x - left) / width * 12.0).round();
        let shut: Vec<_> = boxes("allows nothing").iter().map(|[x, width, ..]| (hour(*x), hour(x + width))).collect();
        assert_eq!(shut, [(0.0, 6.0), (10.0, 12.0)]);
        assert_eq!(boxes("1 node Underutilized").iter().map(|[x, ..]| hour(*x)).collect::<Vec<_>>(), [1.0, 6.0]);
    }
}
