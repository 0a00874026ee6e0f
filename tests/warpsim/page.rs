//! `--html`.

use std::collections::BTreeSet;
use std::fs;

use crate::browser::Browser;
use crate::findings::{FULL, TILE, branches, global_loads, shared_loads};
use crate::{ENGINES, Folder, RUN_SCALE, SCALE, kernel};

fn page(folder: &Folder, command: &str) -> String {
    folder.run(&format!("{command} --html page.html")).succeeds();
    fs::read_to_string(folder.path("page.html")).unwrap()
}

fn page_of(body: &str, flags: &str) -> String {
    let folder = Folder::new();
    folder.write("k.ptx", kernel(TILE, body));
    page(&folder, &format!("{FULL} {flags}"))
}

/// What follows each `start`, up to the next quote.
fn values<'a>(page: &'a str, start: &str) -> Vec<&'a str> {
    page.split(start).skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn pictures_show_what_the_lanes_did() {
    for engine in ENGINES {
        assert!(page_of(&global_loads(8), engine).contains("touches 32 sectors in 8 lines and uses 12% of"));
        assert!(page_of(&shared_loads(4), engine).contains("wants up to 4 different words of one bank"));
        let split = page_of(&branches(0), engine);
        let mut masks = values(&split, "aria-label=\"mask ");
        masks[1..3].sort_unstable();
        assert_eq!(masks, ["0xffffffff", "0x55555555", "0xaaaaaaaa", "0xffffffff"]);
    }
    assert!(!page_of(&branches(5), "").contains("k0-splits"));
}

#[test]
fn every_link_stays_on_the_page_and_every_term_has_a_meaning() {
    let folder = Folder::new();
    for page in [page_of(&branches(0), ""), page(&folder, "run coalescing --param n=8192 --config classroom")]
    {
        let ids = values(&page, " id=\"").into_iter().map(|id| format!("#{id}")).collect::<BTreeSet<_>>();
        for link in values(&page, "href=\"") {
            assert!(ids.contains(link), "{link}");
        }
        assert!(page.contains("class=\"line\" href") && !page.contains("src=") && !page.contains("<script"));
        assert!(!page.contains("NaN"));
    }
}

#[test]
fn watching_changes_nothing_and_threads_do_not_change_the_page() {
    let (folder, run) = (Folder::new(), "run vector-add --param n=20000 --json");
    assert_eq!(folder.run(run), folder.run(&format!("{run} --html a.html --trace a.json")).succeeds());
    assert!(page(&folder, &format!("{run} --threads 1")) == page(&folder, &format!("{run} --threads 3")));
}

#[test]
fn a_long_run_makes_a_small_page() {
    let folder = Folder::new();
    let page =
        page(&folder, "run vector-add --param n=200000 --param block=32 --config classroom --cycles 0..");
    assert!(page.len() < 1_000_000, "{}", page.len());
    assert!(page.contains("The chart holds no more marks") && page.contains("The first 200 blocks of SM 0"));
}

#[test]
fn the_window_can_be_chosen() {
    assert!(
        page_of(&branches(5), "--sm 1 --cycles 3,000..3,100").contains("In cycles 3,000 to 3,100 of SM 1")
    );
    assert!(
        page_of(&global_loads(1), "--cycles 900000000..").contains("SM 0 held no warp in the chosen cycles")
    );
}

#[test]
fn a_wrong_choice_is_refused_and_leaves_no_file() {
    let folder = Folder::new();
    for (flags, message) in [
        ("--html p --sm 132", "the SMs of h100 are 0 to 131"),
        ("--html p --launch 1", "the launches are 0 to 0"),
        ("--html p --cycles 5..5", "the end must come after the start"),
        ("--html p --cycles 500", "FROM..TO"),
        ("--cycles 0..5", "--html"),
        ("--html p --trace ./p", "the same file"),
        ("--html p --trace nowhere/t", "cannot write nowhere/t"),
        ("--trace t --functional", "--functional"),
    ] {
        folder.run(&format!("{RUN_SCALE} {flags}")).exits(2, &[message]);
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1, "{flags}");
    }
}

#[test]
fn a_fault_is_on_the_page() {
    let folder = Folder::new();
    folder.write("k.ptx", kernel("", "trap;"));
    folder.run(&format!("{FULL} --html page.html")).exits(1, &["k.ptx:8"]);
    assert!(fs::read_to_string(folder.path("page.html")).unwrap().contains("k.ptx:8"));
}

const MARKUP: &str = "</code></title><b id=injected>\"&amp;";

/// A page whose PTX and config hold markup.
fn marked_up(folder: &Folder) -> String {
    folder.write("scale.ptx", SCALE.replace(";\n", &format!("; // {MARKUP}\n")));
    folder.write(
        "gpu.ron",
        folder.run("config classroom").stdout.replace("\"classroom\"", &format!("{MARKUP:?}")),
    );
    page(folder, &format!("{RUN_SCALE} --config gpu.ron"))
}

#[test]
fn names_and_source_stay_text() {
    let page = marked_up(&Folder::new());
    assert!(
        !page.contains("<b id")
            && page.contains("// &lt;/code&gt;&lt;/title&gt;&lt;b id=injected&gt;&quot;&amp;amp;")
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_shows_markup_as_text_needs_chromium() {
    let folder = Folder::new();
    marked_up(&folder);
    let mut browser = Browser::open(&folder, "page.html");
    assert_eq!(browser.ask("document.querySelector('h1').textContent"), format!("scale on {MARKUP}"));
    assert_eq!(browser.ask("document.querySelectorAll('#injected').length"), 0);
    assert_eq!(browser.ask("performance.getEntriesByType('resource').length"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_works_the_page_needs_chromium() {
    let folder = Folder::new();
    page(&folder, "run coalescing --param n=8192 --config classroom");
    let mut browser = Browser::open(&folder, "page.html");
    assert_eq!(browser.ask("document.documentElement.scrollWidth <= innerWidth"), true);

    browser.tab_to(".term");
    let meaning = browser.ask("getComputedStyle(document.activeElement, '::after').content");
    assert!(meaning.as_str().unwrap().contains("From the launch until"), "{meaning}");

    browser.tab_to(".findings a.line");
    browser.press("Enter");
    let line = browser.ask("document.querySelector(':target .source').textContent");
    assert!(line.as_str().unwrap().contains("stride"), "{line}");

    browser.tab_to("#k0-accesses summary");
    browser.press("Enter");
    assert_eq!(browser.ask("document.activeElement.parentElement.open"), false);

    let width = "document.querySelector('#k0-warps .sheet').getBoundingClientRect().width";
    let before = browser.ask(width).as_f64().unwrap();
    browser.tab_to("#k0-warps input");
    browser.press("ArrowRight");
    assert!(before > 500.0 && browser.ask(width) == 4.0 * before);
}
