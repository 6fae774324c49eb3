//! `--passes`, and the page and graph that `--emit` writes.

use crate::Folder;
use serde_json::{Value, json};

const HOSTILE: &str = r#"</summary><img src=x onerror='document.title=1'>"]; v0 -> &lt;\N é"#;

/// A folder with a module in each language that can have [`HOSTILE`] as a name, or else in its text.
fn hostile() -> Folder {
    let quoted = HOSTILE.replace('\\', "\\\\").replace('"', "\\\"");
    let ir = format!(
        "func \"{quoted}\"(x: i32) -> i32 {{\n y = call \"{quoted}\"(x) ; </div><script>\n ret y\n}}"
    );
    let wat = format!("(module\n(func (export \"{quoted}\")\n(call 0)))");
    let lox = "fun f(x) {\n  return x + \"<img src=x></script>\";\n}";
    Folder::with(&[("<img>.ir", &ir), ("<img>.wat", &wat), ("<img>.lox", lox)])
}

#[test]
fn a_chosen_list_of_passes_runs_in_order() {
    let text = "func main() -> i32 {\n y = call twice(21)\n ret y\n}\nfunc twice(x: i32) -> i32 {\n y = add x, x\n ret y\n}";
    let folder = Folder::with(&[("f.ir", text)]);
    let stages = |passes| {
        let out =
            folder.output(&format!("compile f.ir -O0 --verify --passes={passes} --emit all --function main"));
        let headings = out.lines().filter_map(|line| line.strip_prefix("; ")?.strip_suffix(": main"));
        (headings.collect::<Vec<_>>().join(" "), out.contains("ret 42"))
    };
    assert_eq!(
        stages("sweep,inline,simplify"),
        ("ssa sweep inline simplify opt lir regalloc asm".into(), true)
    );
    assert_eq!(stages(""), ("ssa opt lir regalloc asm".into(), false));
    assert_eq!(folder.output("run f.ir --passes inline,inline"), "42\n");
    folder.fails("run f.ir --passes tea", &["no pass `tea`", "simplify"]);
}

#[test]
fn formats_refuse_what_they_cannot_show() {
    let folder = Folder::with(&[]);
    folder.fails("compile gcd.ir --emit html,dot", &["only one of"]);
    folder.fails("compile gcd.ir --emit dot,asm", &["`dot`", "`asm`"]);
    folder.fails("compile gcd.ir --emit html --function lcm", &["no function `lcm`"]);
}

#[test]
fn a_graph_has_each_block_and_edge() {
    let graph = Folder::with(&[]).output("compile gcd.ir --emit dot,ssa --function gcd");
    let nodes: Vec<_> = graph.lines().filter(|line| line.contains("label = ")).collect();
    let with = |text| nodes.iter().position(|node| node.contains(text)).expect(&graph);
    let [entry, test, step, done] = ["func gcd", "phi", "urem", "ret"].map(with);
    let edges: Vec<_> = graph.lines().filter_map(|line| line.trim().strip_suffix(" [ ]")).collect();
    let expected = [(entry, test), (test, step), (test, done), (step, test)];
    assert_eq!((nodes.len(), edges.len()), (4, 4), "{graph}");
    assert!(expected.iter().all(|(from, to)| edges.contains(&&*format!("{from} -> {to}"))), "{graph}");
}

#[test]
fn a_page_needs_no_other_file_and_keeps_names_as_text() {
    let folder = hostile();
    for file in ["<img>.ir", "<img>.wat", "<img>.lox"] {
        let page = folder.output(&format!("compile {file} --emit html"));
        assert!(page.contains("&lt;img src=x") && !page.contains("<img") && !page.contains("http"), "{page}");
        assert_eq!((page.matches("<script").count(), page.matches("</script").count()), (1, 1));
    }
}

#[test]
#[ignore = "needs graphviz"]
fn graphviz_draws_names_as_the_listing_has_them() {
    let folder = hostile();
    let listing = folder.output("compile <img>.ir --emit ssa");
    folder.output("compile <img>.ir --emit dot,all -o graph.dot");
    let drawn: Value = serde_json::from_str(&folder.tool("dot", ["-Tjson", "graph.dot"])).unwrap();
    let nodes = drawn["objects"].as_array().unwrap();
    let lines = nodes[0]["_ldraw_"].as_array().unwrap().iter().filter_map(|step| step["text"].as_str());
    assert_eq!(lines.take(2).collect::<Vec<_>>(), ["; ssa", listing.lines().next().unwrap()]);
    assert!(nodes.len() == 8 && drawn.get("edges").is_none(), "{drawn}");
}

/// What the JavaScript `expression` gives in the page that `compile` writes for `args`. It can call
/// `click(stage, selector, text)`, and `lit()` for the coloured text by stage.
fn in_browser(folder: &Folder, args: &str, expression: &str) -> Value {
    let page = folder.output(&format!("compile {args} --emit html"));
    let script = r#"
        const all = (selector, from = document) => [...from.querySelectorAll(selector)];
        const columns = all(".stages > [open]").map(column => [column.firstChild.textContent, column]);
        const click = (stage, selector, text) => all(selector, new Map(columns).get(stage))
            .find(element => element.textContent.includes(text)).click();
        const lit = () => Object.fromEntries(columns.map(([stage, column]) =>
            [stage, all("[style*=background]", column).map(element => element.textContent).join("|")]));
        const report = result => document.body.replaceChildren("RESULT" + encodeURIComponent(JSON.stringify(result)));"#;
    std::fs::write(folder.path("page.html"), format!("{page}<script>{script} report({expression})</script>"))
        .unwrap();
    let flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
                 --disable-sync --user-data-dir=profile --dump-dom page.html";
    // SAFETY: `geteuid` has no requirements.
    let as_root = (unsafe { libc::geteuid() } == 0).then_some("--no-sandbox");
    let dom = folder.tool("chromium", flags.split_whitespace().chain(as_root));
    let mut parts = dom.split("<body>RESULT").nth(1).expect(&dom).split('<').next().unwrap().split('%');
    let mut bytes = Vec::from(parts.next().unwrap());
    for part in parts {
        bytes.extend([u8::from_str_radix(&part[..2], 16).unwrap()].into_iter().chain(part[2..].bytes()));
    }
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
#[ignore = "needs chromium"]
fn a_click_follows_a_value_or_a_position_through_every_stage() {
    let text = "func f(x: i64, y: i64) -> i64 {\n    a = popcnt x\n    b = mul a, y\n    c = xor b, 77\n    ret c\n}";
    let clicks = "[(click('ssa', 'b', 'v2'), lit()), (click('lir', '[style]', '%'), lit()), (click('asm', 'p:not(.note)', 'xor'), lit())]";
    let seen = in_browser(&Folder::with(&[("f.ir", text)]), "f.ir", clicks);
    let [value, cleared, position] = [0, 1, 2].map(|click| {
        let seen = &seen[click];
        ["source", "ssa", "lir", "regalloc", "asm"].map(|stage| seen[stage].as_str().unwrap().to_lowercase())
    });

    let vreg = value[2].split('|').next().unwrap();
    assert_eq!(value[..4], ["", "v2|v2", &format!("{vreg}|{vreg}"), &value[2]]);
    assert!(
        value[4].contains("|popcnt r") && value[4].contains("|imul r") && !value[4].contains("0x4d"),
        "{value:?}"
    );
    assert_eq!(cleared, [""; 5]);
    assert!(position.iter().all(|lit| lit.contains("xor") && !lit.contains("mul")), "{position:?}");
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_names_as_text() {
    let facts =
        "[document.title, all('img').length, all('.function > summary')[0].textContent, columns.length]";
    assert_eq!(in_browser(&hostile(), "<img>.wat", facts), json!(["<img>.wat", 0, HOSTILE, 5]));
}
