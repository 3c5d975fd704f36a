use super::*;

fn full(text: &str) -> Option<String> {
    Some(yaml::documents(text).ok()?.first().map(Document::root).unwrap_or_default().to_string())
}

#[test]
fn what_it_reads_it_reads_as_the_full_reader_does() {
    let parts = [
        "",
        "0",
        "1",
        "8",
        "_",
        "-",
        "+",
        ".",
        "e",
        "E",
        "x",
        "o",
        "b",
        "f",
        "~",
        ":",
        " ",
        "m",
        "y",
        "No",
        "oN",
        "null",
        "True",
        "inf",
        "NaN",
        "'1'",
        "\"no\"",
        "9223372036854775808",
        "<<",
        "|\n  1\n",
        "é",
    ];
    let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..1000 {
        let scalar: String = (0..random.usize(1..5)).filter_map(|_| random.choice(parts)).collect();
        for text in [format!("a: {scalar}\nb: 1"), format!("{scalar}: [{scalar}]")] {
            if let Some(document) = document(&text) {
                assert_eq!(Some(document.root().to_string()), full(&text), "{text}");
                read += 1;
            }
        }
    }
    assert!(read > 1000, "{read}");
}

#[test]
fn any_layout_that_it_reads_it_reads_as_the_full_reader_does() {
    let starts =
        ["", "", "", "a: ", "b: ", "c:", "d:", "- ", "- ", "-", "- e: ", "-   f:", "- - ", "g : ", "? ", ": ", "# "];
    let ends = [
        "",
        "",
        "",
        "",
        "x",
        "x",
        "x y",
        "x # c",
        "x#c",
        "x: y",
        "x:",
        "-x",
        "'x'",
        "'x",
        "x'",
        "''",
        "'x''y'",
        "\"\\n\"",
        "|",
        "|+",
        "|-",
        ">",
        "|2",
        "[]",
        "{}",
        "[x,",
        "y]",
        "{k: 1, k: 2}",
        "&n",
        "*n",
        "!!str 1",
        "# c",
        "---",
        "...",
        "\t",
        "é",
        "\u{85}",
    ];
    let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut text = String::new();
        for _ in 0..random.usize(1..5) {
            let lists: [&[&str]; 4] =
                [&["", "", "", " ", "  ", "  ", "    "], &starts, &ends, &["\n", "\n", "\n", " \r\n", ""]];
            text.extend(lists.map(|list| list[random.usize(..list.len())]));
        }
        if let Some(document) = document(&text) {
            assert_eq!(Some(document.root().to_string()), full(&text), "{text:?}");
            read += 1;
        }
    }
    assert!(read > 2000, "{read}");
}

#[test]
fn it_leaves_the_rest_alone() {
    for text in ["a: &x 1\nb: *x", "{<<: {a: 1}}", "a: 1\na: 2", "a: [", "a: 1\n...\nb: 2", "on: 1"] {
        assert!(document(text).is_none(), "{text}");
    }
}
