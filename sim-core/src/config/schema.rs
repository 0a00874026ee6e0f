//! Settings as a tree that can be walked by name.
//!
//! Each setting is declared once, with its meaning and its range. Reading a file, `--set`, printing and range
//! checks all walk this tree, so a new setting needs nothing but its declaration and a value in each preset.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A value that a config file can hold.
pub(super) trait Leaf {
    /// Replaces the value with what `text` spells, or says what was expected.
    fn assign(&mut self, text: &str) -> Result<(), String>;
    /// The value as RON.
    fn text(&self) -> String;
    /// The numbers in it, which must lie in the setting's range.
    fn numbers(&self) -> Vec<f64> {
        Vec::new()
    }
}

/// A struct of settings.
pub(super) trait Section {
    fn fields(&mut self) -> Vec<Field<'_>>;
}

pub(super) enum Node<'a> {
    Leaf(&'a mut dyn Leaf),
    Section(&'a mut dyn Section),
}

pub(super) trait AsNode {
    fn as_node(&mut self) -> Node<'_>;
}

impl<T: Leaf> AsNode for T {
    fn as_node(&mut self) -> Node<'_> {
        Node::Leaf(self)
    }
}

/// A setting, or a section of them.
pub(super) struct Field<'a> {
    pub name: &'static str,
    /// The lines of its doc comment.
    pub meaning: &'static [&'static str],
    pub range: Option<RangeInclusive<f64>>,
    pub node: Node<'a>,
}

impl Field<'_> {
    /// Says why the value is out of range.
    pub(super) fn check(&self) -> Result<(), String> {
        let (Node::Leaf(leaf), Some(range)) = (&self.node, &self.range) else { return Ok(()) };
        match leaf.numbers().into_iter().find(|number| !range.contains(number)) {
            Some(number) => Err(format!("must be from {} to {}, not {number}", range.start(), range.end())),
            None => Ok(()),
        }
    }
}

/// Calls `visit` with the dotted path of every setting under `section`.
pub(super) fn walk(section: &mut dyn Section, prefix: &str, visit: &mut dyn FnMut(&str, Field<'_>)) {
    for field in section.fields() {
        let path = format!("{prefix}{}", field.name);
        match field.node {
            Node::Section(inner) => walk(inner, &format!("{path}."), visit),
            Node::Leaf(_) => visit(&path, field),
        }
    }
}

macro_rules! leaves {
    ($($ty:ty, $expected:literal, |$value:ident| $numbers:expr;)*) => {$(
        impl Leaf for $ty {
            fn assign(&mut self, text: &str) -> Result<(), String> {
                *self = ron::from_str(text).map_err(|_| format!("must be {}, not `{text}`", $expected))?;
                Ok(())
            }

            fn text(&self) -> String {
                format!("{self:?}")
            }

            fn numbers(&self) -> Vec<f64> {
                let $value = self;
                $numbers
            }
        }
    )*};
}

leaves! {
    u32, "a whole number from 0 to 4294967295", |value| vec![f64::from(*value)];
    f64, "a number", |value| vec![*value];
    bool, "`true` or `false`", |_value| Vec::new();
    Vec<u32>, "a list of whole numbers, such as `[0, 16]`", |value| value.iter().map(|&n| n.into()).collect();
}

impl Leaf for String {
    /// Quotes are optional, since a shell takes them off.
    fn assign(&mut self, text: &str) -> Result<(), String> {
        *self = ron::from_str(text).unwrap_or_else(|_| text.to_owned());
        Ok(())
    }

    fn text(&self) -> String {
        format!("{self:?}")
    }
}

impl Leaf for BTreeMap<String, f64> {
    /// Adds to what a base has.
    fn assign(&mut self, text: &str) -> Result<(), String> {
        let expected =
            |_| format!("must be names with numbers, such as `{{\"ccws.throttle\": 8}}`, not `{text}`");
        self.extend(ron::from_str::<Self>(text).map_err(expected)?);
        Ok(())
    }

    fn text(&self) -> String {
        format!("{self:?}")
    }
}

/// Declares structs of settings. A field is `name: Type`, or `name: Type = least..=most`, and may end in `=> attribute`.
macro_rules! settings {
    ($(
        $(#[doc = $section_doc:literal])*
        pub struct $section:ident {
            $($(#[doc = $doc:literal])* $name:ident: $ty:ty $(= $least:literal..=$most:literal)? $(=> $attribute:meta)?,)*
        }
    )*) => {$(
        $(#[doc = $section_doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        #[non_exhaustive]
        pub struct $section {
            $($(#[doc = $doc])* $(#[$attribute])? pub $name: $ty,)*
        }

        impl $crate::config::schema::Section for $section {
            fn fields(&mut self) -> Vec<$crate::config::schema::Field<'_>> {
                vec![$($crate::config::schema::Field {
                    name: stringify!($name),
                    meaning: &[$($doc),*],
                    range: [$(f64::from($least)..=f64::from($most))?].into_iter().next(),
                    node: $crate::config::schema::AsNode::as_node(&mut self.$name),
                }),*]
            }
        }

        impl $crate::config::schema::AsNode for $section {
            fn as_node(&mut self) -> $crate::config::schema::Node<'_> {
                $crate::config::schema::Node::Section(self)
            }
        }
    )*};
}
pub(super) use settings;
