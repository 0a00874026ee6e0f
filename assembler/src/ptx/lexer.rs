//! Splits PTX into tokens.
//!
//! A word that starts with a dot is one token whatever it means, so `ld.global.L2::128B.u32` and
//! `%tid.x` are a name followed by dotted words.

use logos::{FilterResult, Lexer, Logos};

#[derive(Clone, Copy, Debug, Logos, PartialEq, Eq)]
// Besides spaces: a byte-order mark, the no-break space of text copied from a web page, and the
// NUL with which NVRTC ends its output.
#[logos(skip r"[ \t\r\n\x0b\x0c\u{a0}\u{feff}\x00]+")]
// Comments, and line markers left by the C preprocessor.
#[logos(skip(r"(//|#[ \t]*(line[ \t]+)?[0-9])[^\n]*", allow_greedy = true))]
pub(super) enum Token {
    #[regex(r"[A-Za-z_$%][A-Za-z0-9_$]*")]
    Name,
    #[regex(r"\.[A-Za-z0-9_$]+(::[A-Za-z0-9_]+)*")]
    Dotted,
    /// Anything that starts with a digit. The parser says what is wrong with a malformed one.
    #[regex(r"[0-9][A-Za-z0-9_]*")]
    #[regex(r"[0-9]+\.[A-Za-z0-9_]*")]
    #[regex(r"([0-9]+\.?[0-9]*|\.[0-9]+)[eE][+-][0-9]+")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    String,
    #[token("/*", block_comment)]
    UnclosedComment,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("@")]
    At,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("=")]
    Assign,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%", priority = 3)]
    Percent,
    #[token("!")]
    Bang,
    #[token("~")]
    Tilde,
    #[token("?")]
    Question,
    #[token("&")]
    And,
    #[token("|")]
    Or,
    #[token("^")]
    Xor,
    #[token("&&")]
    AndAnd,
    #[token("||")]
    OrOr,
    #[token("<<")]
    ShiftLeft,
    #[token(">>")]
    ShiftRight,
    #[token("<")]
    Less,
    #[token("<=")]
    LessEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterEqual,
    #[token("==")]
    Equal,
    #[token("!=")]
    NotEqual,
    #[token("#")]
    Hash,
    /// A character that starts no token.
    Stray,
    End,
}

/// Where each token of `text` is.
pub(crate) fn words(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    Token::lexer(text).spanned().map(|(_, place)| place)
}

fn block_comment(lexer: &mut Lexer<'_, Token>) -> FilterResult<(), ()> {
    match lexer.remainder().find("*/") {
        Some(length) => {
            lexer.bump(length + 2);
            FilterResult::Skip
        }
        None => FilterResult::Emit(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Vec<&str> {
        words(text).map(|place| &text[place]).collect()
    }

    #[test]
    fn modifiers_keep_their_double_colons() {
        assert_eq!(texts("ld.L2::128B.u32 %tid.x"), ["ld", ".L2::128B", ".u32", "%tid", ".x"]);
    }

    #[test]
    fn an_exponent_keeps_its_sign_but_a_hexadecimal_digit_does_not() {
        assert_eq!(texts("1.5e-3 0x1e-3"), ["1.5e-3", "0x1e", "-", "3"]);
    }

    #[test]
    fn comments_and_line_markers_are_skipped() {
        assert_eq!(texts("\u{feff}a /* é\n*/ b // c\r\n# 3 \"k.cu\"\nd"), ["a", "b", "d"]);
    }
}
