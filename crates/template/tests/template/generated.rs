//! Seeded random input, compared with real Helm.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{helm, our_outcome};

struct Generator(Xoshiro256PlusPlus);

impl Generator {
    /// One of the choices that `;` separates.
    fn pick(&mut self, choices: &str) -> String {
        let choices: Vec<_> = choices.split(';').collect();
        choices[self.0.random_range(..choices.len())].to_owned()
    }

    fn several(&mut self, most: usize, separators: &str, mut one: impl FnMut(&mut Self) -> String) -> String {
        let first = one(self);
        (1..self.0.random_range(1..=most)).fold(first, |all, _| all + &self.pick(separators) + &one(self))
    }

    fn directive(&mut self) -> String {
        let flags = self.several(3, "", |g| g.pick(";;;+;-;#; ;0"));
        let width = self.pick(";;;;;1;4;9;25;*;[1];[2];[0]");
        let precision = self.pick(";;;;.;.0;.1;.3;.12;.30;.*");
        format!("%{flags}{width}{precision}{}", self.pick("v;v;v;d;s;q;t;b;c;o;O;x;X;U;e;E;f;F;g;G;T;%;z;é"))
    }

    fn operand(&mut self) -> String {
        match self.0.random_range(0..6) {
            0 => (self.0.random::<i64>() >> self.0.random_range(0..64)).clamp(-99, i64::MAX).to_string(),
            1 => format!("{:e}", self.0.random_range(-1.0..1.0) * 10f64.powi(self.0.random_range(-12..25))),
            2 => self.pick(
                "0.0;-0.0;0.5;2.5;1e5;1e6;123456.0;1e21;1e-4;1e-5;5e-324;99.99;(float64 `-inf`);(float64 `nan`);1.5-2i",
            ),
            3 => self.pick(r#""";"text";"é😀";"a\n\"`";"\xff\x00";"\t\u00a0""#),
            4 => self.pick("0;7;-3;65;233;(int64 12);(index `a` 0);(semver `3.0.0`).Major;-9223372036854775808"),
            _ => self.pick("nil;true;.list;.map;list;(until 2);(keys .map.a);(split `,` `a,b`);(concat)"),
        }
    }

    fn version(&mut self, numbers: &str) -> String {
        let (prefix, numbers) = (self.pick(";;;v"), self.several(3, ".", |g| g.pick(numbers)));
        format!("{prefix}{numbers}{}{}", self.pick(";;;;-0;-rc.1;-rc.10;-rc;-1.a"), self.pick(";;;;;+b1"))
    }

    fn alternative(&mut self) -> String {
        const NUMBERS: &str = "0;0;0;1;1;2;x;*";
        if self.0.random_ratio(1, 8) {
            return format!("{} - {}", self.version(NUMBERS), self.version(NUMBERS));
        }
        self.several(2, " ;,;, ", |g| g.pick(";=;!=;>;<;>=;=>;<=;=<;~;~>;^;^") + &g.pick(";; ") + &g.version(NUMBERS))
    }
}

fn agrees_with_helm(count: usize, mut source: impl FnMut(&mut Generator) -> String) {
    let mut generator = Generator(Xoshiro256PlusPlus::seed_from_u64(1));
    let cases: Vec<_> =
        (0..count).map(|_| source(&mut generator)).map(|source| (our_outcome(&source), source)).collect();
    let cases: Vec<_> = cases.iter().map(|(ours, source)| (source.as_str(), ours.as_str())).collect();
    let differing = cases.iter().zip(helm::outcomes_expecting(&cases)).filter(|((_, ours), helm)| ours != helm);
    let report: Vec<_> =
        differing.map(|((source, ours), helm)| format!("{source}\n  Helm: {helm:.300}\n  ours: {ours:.300}")).collect();
    assert!(report.is_empty(), "{} differ:\n{}", report.len(), report[..report.len().min(12)].join("\n"));
}

#[test]
fn printf_agrees_with_helm() {
    agrees_with_helm(6000, |g| {
        format!(
            "{{{{ printf `{}` {} }}}}",
            g.several(2, "|", Generator::directive),
            g.several(3, " ", Generator::operand)
        )
    });
}

#[test]
fn semver_compare_agrees_with_helm() {
    agrees_with_helm(1000, |g| {
        let range = g.several(2, " || ", Generator::alternative);
        let versions = g.several(20, " ", |g| format!("`{}`", g.version("0;0;1;2;3")));
        format!("{{{{ range list {versions} }}}}{{{{ semverCompare `{range}` . }}}} {{{{ end }}}}")
    });
}

#[test]
fn word_functions_agree_with_helm() {
    agrees_with_helm(1000, |g| {
        let (text, width) = (g.several(9, "", |g| g.pick("a;bc;D;EF;1;23;_;-; ;.;é;É;+;中")), g.pick("1;4;7;8"));
        let calls =
            format!("(snakecase .) (camelcase .) (title .) (swapcase .) (wrap {width} .) (abbrevboth 5 {width} .)");
        format!("{{{{ with `{text}` }}}}{{{{ list {calls} | join `|` }}}}{{{{ end }}}}")
    });
}

#[test]
fn merging_agrees_with_helm() {
    fn map(g: &mut Generator, depth: usize) -> String {
        let entry = |g: &mut Generator| {
            let nested = depth > 0 && g.0.random_bool(0.4);
            g.pick("`a` ;`b` ")
                + &if nested { map(g, depth - 1) } else { g.pick("nil;0;1;false;``;`x`;list;(list 1);dict") }
        };
        format!("(dict {})", g.several(3, " ", entry))
    }
    agrees_with_helm(1500, |g| {
        let (maps, function) = ([map(g, 2), map(g, 2), map(g, 2)].join(" "), g.pick("merge;mergeOverwrite"));
        format!("{{{{ $l := list {maps} }}}}{{{{ {function} (first $l) (index $l 1) (last $l) }}}} {{{{ $l }}}}")
    });
}
