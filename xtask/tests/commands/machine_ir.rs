//! `run` and `compile` on `.lir` files.

use crate::Folder;

const TWICE: &str = "import absent#40() -> i64
func main#900() -> i64 {
    entry
    call.64 &900000, 0, %five:i64=5@rdi, def %y:i64@rax
    ret %y@rax
}
func twice#900000(i64) -> i64 {
    entry def %x:i64@rdi
    imul.64 %a, %x, %x
    imul.64 %b, %x, %x
    add.64 %sum, %a, %b
    ret %sum@rax
}
func fails#7() -> i64 {
    entry
    call.64 &40, 0, def %y:i64@rax
    ret %y@rax
}";

#[test]
fn what_compile_writes_runs_before_and_after_allocation() {
    let folder = Folder::with(&[]);
    for stage in ["lir", "regalloc"] {
        folder.output(&format!("compile gcd.ir --emit {stage} -o gcd.lir"));
        assert_eq!(folder.output("run gcd.lir --verify"), "21\n");
        assert!(folder.output("compile gcd.lir --emit asm").contains("call gcd"));
        assert!(folder.output("compile gcd.lir --emit html").contains("<summary>regalloc"));
        assert!(folder.output("compile gcd.lir --emit dot,regalloc").contains(" -> "));
    }
}

#[test]
fn symbols_have_any_numbers_and_passes_run_on_request() {
    let folder =
        Folder::with(&[("f.lir", TWICE), ("dos.lir", &format!("\u{feff}{}", TWICE.replace('\n', "\r\n")))]);
    for (args, products) in [("f.lir", 2), ("dos.lir --passes machine-cse,machine-dce --verify", 1)] {
        assert_eq!(folder.output(&format!("run {args}")), "50\n");
        let listing = folder.output(&format!("compile {args} --emit regalloc"));
        assert_eq!(listing.matches("imul").count(), products, "{listing}");
    }
    folder.fails("run f.lir --invoke fails", &["`absent`", "fails at 16"]);
}

#[test]
fn mistakes_are_explained_at_their_line() {
    for (right, wrong, words) in [
        ("&40", "&41", &["nothing is declared as symbol 41", "func fails"][..]),
        ("fails#7", "fails#40", &["40"]),
        ("%a, %x, %x", "%a, %x, %b", &["imul.64 %a, %x, %b", "^"]),
    ] {
        Folder::with(&[("f.lir", &TWICE.replace(right, wrong))]).fails("compile f.lir", words);
    }
    Folder::with(&[("f.lir", TWICE)]).fails("compile f.lir --emit ssa", &["no stage `ssa`", "only lir"]);
}
