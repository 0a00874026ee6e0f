//! Choosing a kernel by the name that its author wrote, which C++ compilers mangle.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::diagnostic::{Diagnostic, quoted};

/// A message lists at most this many kernels.
const MOST_LISTED: usize = 20;
const LONGEST_DEMANGLED: usize = 1 << 16;

/// A mangled name as in the source, without its parameters: `_Z5scaleILi4EEvPf` is `scale<4>`.
/// Any other name is returned as it is.
pub fn demangle(name: &str) -> String {
    demangle_with(name, &DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with(name: &str, options: &DemangleOptions) -> String {
    // Without the prefix, a name such as `f` would be read as a mangled type.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    let mut text = Bounded(String::new());
    let is_demangled = symbol.is_some_and(|symbol| symbol.structured_demangle(&mut text, options).is_ok());
    if is_demangled { text.0 } else { name.to_owned() }
}

/// Text that refuses to grow without end: back-references let a short mangled name double at every step.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

fn with_parameters(name: &str) -> String {
    demangle_with(name, &DemangleOptions::new().no_return_type())
}

/// `scale` for `ns::scale<4>`.
fn without_template(name: &str) -> String {
    demangle(name).split('<').next().unwrap_or_default().to_owned()
}

fn unqualified(name: &str) -> String {
    without_template(name).rsplit("::").next().unwrap_or_default().to_owned()
}

/// The one of `kernels` that `wanted` means, or the only one if none is named.
pub(crate) fn find<'k>(file: &str, kernels: &[&'k str], wanted: Option<&str>) -> Result<&'k str, Diagnostic> {
    let wanted = match (wanted, kernels) {
        (_, []) => {
            return Err(Diagnostic::new(format!(
                "{file} has no kernel: expected an `.entry` or a `__global__` function"
            )));
        }
        (None, [only]) => return Ok(only),
        (None, _) => {
            let message = format!("{file} has {} kernels: choose one with `--kernel`", kernels.len());
            return Err(Diagnostic::new(message).with_help(list(kernels)));
        }
        (Some(wanted), _) => wanted,
    };
    // From the most exact spelling to the loosest.
    for spelling in [str::to_owned, with_parameters, demangle, without_template, unqualified] {
        let is_wanted = |kernel: &&str| spelling(kernel).replace(' ', "") == wanted.replace(' ', "");
        match kernels.iter().copied().filter(is_wanted).collect::<Vec<_>>()[..] {
            [] => {}
            [kernel] => return Ok(kernel),
            ref several => {
                let message = format!("{} could mean {} kernels in {file}", quoted(wanted), several.len());
                return Err(Diagnostic::new(message).with_help(list(several)));
            }
        }
    }
    let error = Diagnostic::new(format!("{file} has no kernel named {}", quoted(wanted)));
    let near = isa::text::nearest(wanted, kernels.iter().map(|kernel| unqualified(kernel)));
    Err(error.with_help(near.map_or_else(|| list(kernels), |name| format!("did you mean `{name}`?"))))
}

fn list(kernels: &[&str]) -> String {
    let names: Vec<_> =
        kernels.iter().take(MOST_LISTED).map(|kernel| quoted(&with_parameters(kernel))).collect();
    let rest = if kernels.len() > MOST_LISTED { ", ..." } else { "" };
    format!("the kernels are {}{rest}", names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNELS: [&str; 5] =
        ["f", "_Z5scaleILi4EEvPf", "_Z5scaleILi8EEvPf", "_ZN2ns3addEPi", "_Z4copyPKfPf"];

    #[test]
    fn a_kernel_is_found_by_any_unambiguous_spelling() {
        for (wanted, index) in
            [("f", 0), ("scale<8>", 2), ("add", 3), ("ns::add", 3), ("copy(float const*,float*)", 4)]
        {
            assert_eq!(find("k.ptx", &KERNELS, Some(wanted)), Ok(KERNELS[index]));
        }
    }

    #[test]
    fn a_name_that_would_demangle_to_gigabytes_is_left_alone() {
        let doublings =
            "0123456789ABCDEFGHIJKLMNOPQRSTUV".chars().map(|last| format!("S_IS{last}_S{last}_E"));
        let name = format!("_Z1f1PIiiE{}", doublings.collect::<String>());
        assert!(with_parameters(&name[..40]).starts_with("f(P<int, int>, P<P<int, int>, P<int, int> >"));
        assert_eq!(with_parameters(&name), name);
    }

    #[test]
    fn an_ambiguous_or_misspelt_name_gets_the_candidates() {
        let message = |wanted| find("k.ptx", &KERNELS, Some(wanted)).unwrap_err().to_string();
        assert!(message("scale").contains("`scale<4>(float*)`, `scale<8>(float*)`"));
        assert!(message("cpoy").contains("did you mean `copy`?"));
    }
}
