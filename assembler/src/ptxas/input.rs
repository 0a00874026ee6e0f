//! Makes a file that warpsim takes into one that ptxas takes. Every line keeps its number.

use crate::reserved::{SCRATCH, SCRATCH_ALIGNMENT, SCRATCH_BYTES};

/// The newest PTX that ptxas 13.0 reads.
const NEWEST_VERSION: (u32, u32) = (9, 0);

pub(super) fn prepare(text: &str) -> String {
    // ptxas refuses any other byte, even in a comment.
    let mut text = text.replace(|c: char| !c.is_ascii() || matches!(c, '\r' | '\0'), " ") + "\n";
    // What a newer version adds is then refused where it is used.
    if let Some(place) = operand_of(".version", &text).filter(|place| is_too_new(&text[place.clone()])) {
        text.replace_range(place, &format!("{}.{}", NEWEST_VERSION.0, NEWEST_VERSION.1));
    }
    if let Some(place) = operand_of(".address_size", &text).filter(|_| text.contains(SCRATCH)) {
        let declaration = format!(" .shared .align {SCRATCH_ALIGNMENT} .b8 {SCRATCH}[{SCRATCH_BYTES}];");
        text.insert_str(place.end, &declaration);
        text = text.replace(SCRATCH, &SCRATCH.replace('%', "$"));
    }
    text
}

/// Whether the file is for sm_90a, which has instructions that sm_90 lacks.
pub(super) fn is_architecture_specific(text: &str) -> bool {
    operand_of(".target", text).is_some_and(|place| &text[place] == "sm_90a")
}

/// Where the word after one of the header's directives is.
fn operand_of(directive: &str, text: &str) -> Option<std::ops::Range<usize>> {
    crate::ptx::words(text).skip_while(|word| &text[word.clone()] != directive).nth(1)
}

fn is_too_new(version: &str) -> bool {
    let numbers =
        version.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    numbers > Some(NEWEST_VERSION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_newer_version_is_lowered() {
        assert_eq!(
            prepare("// .version 1.0 é\n.version 9.4\nret;"),
            "// .version 1.0  \n.version 9.0\nret;\n"
        );
        assert_eq!(prepare(".version 10.1"), ".version 9.0\n");
        assert_eq!(prepare(".version 8.8"), ".version 8.8\n");
    }

    #[test]
    fn the_target_is_not_read_from_a_comment() {
        assert!(is_architecture_specific("/* .target sm_80 */ .target sm_90a, debug"));
        assert!(!is_architecture_specific("// .target sm_90a\n.target sm_90"));
    }
}
