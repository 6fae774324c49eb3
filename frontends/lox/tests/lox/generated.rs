//! Random programs that end, whose types, shapes and callees change while they run.
//!
//! Variables are named for what they hold: `n` numbers, `v` anything, `o` instances, `c` callables of one number
//! and `g` endless generators. A function calls only earlier ones, and spends fuel so that the work is bounded.
//! `LOX_SEEDS=first..last` runs other programs than the usual ones.

use super::*;
use fastrand::Rng;

const PRELUDE: &str = r#"
var fuel = 1500; var n0 = 1; var n1 = 2; var v0; var v1 = "s";
class A { init(x) { this.x = x; this.v = nil; } m(n) { return this.x + n; } }
class B < A { init(x) { this.y = 3; super.init(x); } m(n) { return super.m(n) - this.y; } }
class C < A { m(n) { var bound = super.m; this.x = n; return bound(1); } }
fun half(n) { return n / 2; }
fun adder(k) { fun add(n) { k = k + 1; return n + k; } return add; }
fun count(n) { while (true) { var sent = yield n; n = n + 1; if (sent) v0 = sent; } }
var o0 = A(1); var o1 = B(2); var c0 = half; var g0 = count(0);
"#;

struct Writer {
    rng: Rng,
    variables: Vec<String>,
    functions: usize,
    generators: usize,
    names: usize,
    can_yield: bool,
    is_in_function: bool,
}

impl Writer {
    /// Picks one of `forms`, and fills in each `$` with what the letter after it stands for.
    fn expand(&mut self, forms: &[&str], depth: u32) -> String {
        let mut parts = forms[self.rng.usize(..forms.len())].split('$');
        let mut text = parts.next().unwrap().to_string();
        for part in parts {
            text += &self.part(part.as_bytes()[0] as char, depth.saturating_sub(1));
            text += &part[1..];
        }
        text
    }

    /// A small letter is a variable of that kind, and a capital an expression.
    fn part(&mut self, letter: char, depth: u32) -> String {
        let forms: &[&str] = match (letter, depth) {
            ('#', _) => return self.rng.u32(..9).to_string(),
            ('f', _) if self.functions > 0 => return format!("f{}", self.rng.usize(..self.functions)),
            ('f', _) => &["half"],
            ('y', _) if self.generators > 0 => return format!("y{}", self.rng.usize(..self.generators)),
            ('y', _) => &["count"],
            ('a'..='z', _) => {
                let fitting: Vec<_> = self.variables.iter().filter(|name| name.starts_with(letter)).collect();
                return fitting[self.rng.usize(..fitting.len()).max(self.rng.usize(..fitting.len()))].clone();
            }
            ('N', 0) => &["$n", "$n", "$#", "0.5", "$o.x"],
            ('N', _) => &[
                "$n",
                "($N + $N)",
                "($N - $N)",
                "($N * 0.25)",
                "($N / $N)",
                "-$N",
                "($n = $N)",
                "$O.x",
                "$O.m($N)",
                "$C($N)",
                "$f($N)",
                "($B and $N or $N)",
                "($o.x = $N)",
                "$o.m($N)",
                "($n + ($n = $N))",
            ],
            ('B', 0) => &["($n < $#)", "!$v", "(fuel < 1$#00)"],
            ('B', _) => &[
                "($N < $N)",
                "($N >= $N)",
                "($N == $N)",
                "($V == $V)",
                "($V != $V)",
                "!$V",
                "($B and $B)",
                "($B or $B)",
                "(fuel < $#00)",
                "$g.done",
            ],
            ('V', 0) => &["$v", "$n", "nil", "\"s\"", "true", "$o"],
            ('V', _) => {
                &["$v", "$N", "$B", "$O", "$C", "(\"s\" + \"$#\")", "$O.v", "($V or $V)", "($v = $V)", "$g"]
            }
            ('O', 0) => &["$o"],
            ('O', _) => &["$o", "$o", "A($N)", "B($N)", "C($N)", "($B and $O or $O)"],
            ('C', 0) => &["$c"],
            ('C', _) => &["$c", "$f", "adder($N)", "$O.m"],
            ('G', _) => &["count($N)", "$y($N)"],
            _ => return self.block(depth),
        };
        self.expand(forms, depth)
    }

    fn fresh(&mut self, letter: char) -> String {
        self.names += 1;
        format!("{letter}{}", self.names + 1)
    }

    fn block(&mut self, depth: u32) -> String {
        let outer = self.variables.len();
        let statements: String = (0..self.rng.u32(1..5)).map(|_| self.statement(depth) + "\n").collect();
        self.variables.truncate(outer);
        format!("{{\n{statements}}}")
    }

    /// The parameter and body of a function, which ends in `last`.
    fn function(&mut self, depth: u32, can_yield: bool, last: &str) -> String {
        let (outer, parameter) = ((self.can_yield, self.is_in_function), self.fresh('n'));
        self.variables.push(parameter.clone());
        (self.can_yield, self.is_in_function) = (can_yield, !can_yield);
        let (body, last) = (self.block(depth), self.expand(&[last], 2));
        (self.can_yield, self.is_in_function) = outer;
        self.variables.pop();
        match can_yield {
            true => format!("({parameter}) {{ while (true) {{ {body} {last} }} }}\n"),
            false => format!("({parameter}) {{ if ((fuel = fuel - 1) < 0) return 0; {body} {last} }}\n"),
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.rng.u32(..if depth == 0 { 11 } else { 16 }) {
            0..=2 => {
                let letter = self.rng.choice("nnnvvocg".chars().collect::<Vec<_>>()).unwrap();
                let (name, value) = (self.fresh(letter), self.part(letter.to_ascii_uppercase(), 2));
                self.variables.push(name.clone());
                format!("var {name} = {value};")
            }
            3 | 4 if self.can_yield => {
                self.expand(&["$v = yield $V;", "yield $N;", "if (fuel < 900) yield from $G;"], 2)
            }
            3 if self.is_in_function => self.expand(&["if ($B) return $N;"], 2),
            4 if !self.can_yield => {
                self.expand(&["print $G.next();", "print g0.send($V);", "print $g.next();"], 2)
            }
            5 => self.expand(&["print $V;", "print $N;", "if (fuel == $#$#$# and $B) print $V + $V.x;"], 3),
            3 | 4 | 6..=10 => self.expand(
                &[
                    "$n = $N;",
                    "$n = $N;",
                    "$v = $V;",
                    "$o = $O;",
                    "$c = $C;",
                    "$o.v = $V;",
                    "$o.p$# = $V;",
                    "$o.m = $f;",
                ],
                3,
            ),
            11 | 12 => self.expand(&["if ($B) $S", "if ($B) $S else $S"], depth),
            13 | 14 => {
                let i = self.fresh('i');
                self.expand(
                    &[&format!(
                        "for (var {i} = 0; {i} < $# and fuel > 0; {i} = {i} + 1) {{ fuel = fuel - 1; $S }}"
                    )],
                    depth,
                )
            }
            _ => {
                let (name, rest) = (self.fresh('c'), self.function(depth - 1, false, "return $N;"));
                self.variables.push(name.clone());
                format!("fun {name}{rest}")
            }
        }
    }
}

fn program(seed: u64) -> String {
    let variables = ["n0", "n1", "v0", "v1", "o0", "o1", "c0", "g0"].map(String::from).into();
    let rng = Rng::with_seed(seed);
    let mut w = Writer {
        rng,
        variables,
        functions: 0,
        generators: 0,
        names: 0,
        can_yield: false,
        is_in_function: false,
    };
    let mut text = PRELUDE.to_string();
    for index in 0..3 {
        text += &format!("fun f{index}{}", w.function(2, false, "return $N;"));
        w.functions += 1;
        text += &format!("fun y{index}{}", w.function(2, true, "yield $N;"));
        w.generators += 1;
    }
    let main = "{ var g = $y(1); for (var i = 0; i < 40; i = i + 1) { $S print g.send(i); print f2(i); } }";
    text + &w.expand(&[main], 3)
}

#[test]
fn generated_programs_print_the_same_in_every_mode() {
    let seeds = std::env::var("LOX_SEEDS").unwrap_or("0..20".into());
    let (first, last) = seeds.split_once("..").expect("a range");
    let seeds = first.parse().unwrap()..last.parse().unwrap();
    let ends = seeds.clone().filter(|&seed| {
        let printed = in_all_modes(&format!("seed {seed}"), &program(seed));
        assert!(!printed.ends_with("exit 65\n"), "{printed}");
        !printed.ends_with("exit 70\n")
    });
    assert!(2 * ends.count() >= seeds.count() - 1, "most programs should run to their end");
}
