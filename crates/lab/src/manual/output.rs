//! Compares what a command prints with what a page shows of it.

const LEFT_OUT: &str = "…";

/// `…` alone on a line stands for any number of lines, and within a line for any text. Spacing and
/// empty lines do not count, since columns follow the width of generated names.
pub(super) fn matches(shown: &str, printed: &str) -> bool {
    lines_match(&lines(shown), &lines(printed))
}

fn lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect()
}

fn lines_match(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([first, rest @ ..], _) if first == LEFT_OUT => {
            (0..=printed.len()).any(|skipped| lines_match(rest, &printed[skipped..]))
        }
        ([first, rest @ ..], [line, later @ ..]) => {
            line_matches(first, line) && lines_match(rest, later)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_matches(shown: &str, line: &str) -> bool {
    let Some((start, rest)) = shown.split_once(LEFT_OUT) else { return shown == line };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len()).filter_map(|at| line.get(at..)).any(|end| line_matches(rest, end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_marked_may_be_left_out() {
        let printed = "a   b\n\nc → d\ne\n";
        for shown in ["a b\nc → d\ne", "  …\ne", "a b\n…\nc … d\n…", "a…\n…d\ne\n…"]
        {
            assert!(matches(shown, printed), "{shown}");
        }
        for shown in ["", "a b\ne", "a b\nc → d", "…\nc\n…", "a…d\ne", "…\ne\n…\na b"] {
            assert!(!matches(shown, printed), "{shown}");
        }
    }
}
