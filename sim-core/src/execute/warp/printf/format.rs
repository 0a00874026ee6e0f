//! C's format strings, as the device's `printf` reads them: `%[flags][width][.precision][size]type`.

/// Widths and precisions are capped here, so that a bad one cannot fill the host's memory.
const MAX_FIELD: usize = 4096;

/// The values after a format string.
pub(super) trait Arguments {
    type Error;
    /// The next argument, which is 4 or 8 bytes and aligned to its size.
    fn next(&mut self, bytes: u64) -> Result<u64, Self::Error>;
    fn string(&mut self, address: u64) -> Result<Vec<u8>, Self::Error>;
}

#[derive(Default)]
struct Field {
    flags: Vec<u8>,
    width: usize,
    precision: Option<usize>,
    size: Vec<u8>,
}

pub(super) fn format<A: Arguments>(mut template: &[u8], arguments: &mut A) -> Result<String, A::Error> {
    let mut text = Vec::new();
    loop {
        text.extend(take(&mut template, |byte| byte != b'%'));
        let whole = template;
        if template.split_off_first().is_none() {
            return Ok(String::from_utf8_lossy(&text).into_owned());
        }
        let field = Field::parse(&mut template, arguments)?;
        let converted = match template.split_off_first() {
            Some(&kind) => field.convert(kind, arguments)?,
            None => None,
        };
        // What is not a conversion is printed as it stands.
        text.extend(converted.as_deref().unwrap_or(&whole[..whole.len() - template.len()]));
    }
}

fn take<'a>(text: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|&&byte| wanted(byte)).count());
    *text = rest;
    taken
}

/// Digits, or an argument for `*`.
fn number<A: Arguments>(text: &mut &[u8], arguments: &mut A) -> Result<i32, A::Error> {
    if let Some(rest) = text.strip_prefix(b"*") {
        *text = rest;
        return Ok(arguments.next(4)? as i32);
    }
    let digits = take(text, |byte| byte.is_ascii_digit()).iter();
    Ok(digits.fold(0, |value: i32, digit| value.saturating_mul(10).saturating_add((digit - b'0').into())))
}

impl Field {
    fn parse<A: Arguments>(text: &mut &[u8], arguments: &mut A) -> Result<Self, A::Error> {
        let mut field =
            Self { flags: take(text, |byte| b"-+ #0".contains(&byte)).to_vec(), ..Self::default() };
        let width = number(text, arguments)?;
        field.flags.extend((width < 0).then_some(b'-'));
        field.width = (width.unsigned_abs() as usize).min(MAX_FIELD);
        if let Some(rest) = text.strip_prefix(b".") {
            *text = rest;
            field.precision =
                usize::try_from(number(text, arguments)?).ok().map(|digits| digits.min(MAX_FIELD));
        }
        field.size = take(text, |byte| b"hlzjt".contains(&byte)).to_vec();
        Ok(field)
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn convert<A: Arguments>(&self, kind: u8, arguments: &mut A) -> Result<Option<Vec<u8>>, A::Error> {
        let mut text = match kind {
            b'%' => return Ok(Some(vec![b'%'])),
            b'c' => self.pad("", &[arguments.next(4)? as u8], false),
            b's' => {
                let mut text = match arguments.next(8)? {
                    0 => b"(null)".to_vec(),
                    address => arguments.string(address)?,
                };
                text.truncate(self.precision.unwrap_or(usize::MAX));
                self.pad("", &text, false)
            }
            b'p' => match arguments.next(8)? {
                0 => self.pad("", b"(nil)", false),
                address => self.pad("0x", format!("{address:x}").as_bytes(), true),
            },
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => self.integer(kind, arguments)?,
            _ if b"efga".contains(&kind.to_ascii_lowercase()) => {
                self.float(kind.to_ascii_lowercase(), f64::from_bits(arguments.next(8)?))
            }
            _ => return Ok(None),
        };
        if kind.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        Ok(Some(text))
    }

    fn sign(&self, negative: bool) -> &'static str {
        let signs = [(negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")];
        signs.into_iter().find(|&(applies, _)| applies).map_or("", |(_, sign)| sign)
    }

    fn pad(&self, prefix: &str, body: &[u8], may_pad_with_zeros: bool) -> Vec<u8> {
        let (prefix, room) = (prefix.as_bytes(), self.width.saturating_sub(prefix.len() + body.len()));
        match (self.has(b'-'), self.has(b'0') && may_pad_with_zeros) {
            (true, _) => [prefix, body, &vec![b' '; room]].concat(),
            (_, true) => [prefix, &vec![b'0'; room], body].concat(),
            _ => [&vec![b' '; room], prefix, body].concat(),
        }
    }

    fn integer<A: Arguments>(&self, kind: u8, arguments: &mut A) -> Result<Vec<u8>, A::Error> {
        let bits = match &self.size[..] {
            b"hh" => 8,
            b"h" => 16,
            b"" => 32,
            _ => 64,
        };
        let shifted = arguments.next(if bits == 64 { 8 } else { 4 })? << (64 - bits);
        let (signed, value) = (shifted as i64 >> (64 - bits), shifted >> (64 - bits));
        let alternate = |prefix| if self.has(b'#') && value != 0 { prefix } else { "" };
        let (prefix, digits) = match kind {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => ("", value.to_string()),
            b'o' => ("", format!("{}{value:o}", alternate("0"))),
            _ => (alternate("0x"), format!("{value:x}")),
        };
        let digits = if value == 0 { "" } else { &digits };
        let least = self.precision.unwrap_or(1);
        Ok(self.pad(prefix, format!("{digits:0>least$}").as_bytes(), self.precision.is_none()))
    }

    fn float(&self, kind: u8, value: f64) -> Vec<u8> {
        let (sign, magnitude, digits) =
            (self.sign(value.is_sign_negative()), value.abs(), self.precision.unwrap_or(6));
        if !value.is_finite() {
            return self.pad(sign, if value.is_nan() { b"nan" } else { b"inf" }, false);
        }
        let (mut mantissa, exponent) = match kind {
            b'f' => (format!("{magnitude:.digits$}"), String::new()),
            b'e' => scientific(magnitude, digits),
            b'a' => hexadecimal(magnitude, self.precision),
            _ => general(magnitude, digits.max(1), self.has(b'#')),
        };
        if self.has(b'#') && !mantissa.contains('.') {
            mantissa.push('.');
        }
        self.pad(
            &format!("{sign}{}", if kind == b'a' { "0x" } else { "" }),
            (mantissa + &exponent).as_bytes(),
            true,
        )
    }
}

fn scientific(value: f64, digits: usize) -> (String, String) {
    let text = format!("{value:.digits$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), format!("e{:+03}", exponent.parse::<i32>().unwrap_or(0)))
}

fn without_trailing_zeros(text: String) -> String {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

fn general(value: f64, significant: usize, keep_zeros: bool) -> (String, String) {
    let (mut mantissa, mut exponent) = scientific(value, significant - 1);
    let power = exponent[1..].parse::<i32>().unwrap_or(0);
    if (-4..significant as i32).contains(&power) {
        (mantissa, exponent) =
            (format!("{value:.*}", (significant as i32 - 1 - power) as usize), String::new());
    }
    (if keep_zeros { mantissa } else { without_trailing_zeros(mantissa) }, exponent)
}

fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    const DIGITS: usize = 13;
    let (biased, fraction) = ((value.to_bits() >> 52) as i32, value.to_bits() & ((1 << 52) - 1));
    let power = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let (wanted, significand) = (precision.unwrap_or(DIGITS), u64::from(biased != 0) << 52 | fraction);
    let kept = wanted.min(DIGITS);
    let rounded = (significand as f64 / (1u64 << (4 * (DIGITS - kept))) as f64).round_ties_even() as u64;
    let mut text = format!("{rounded:0digits$x}{}", "0".repeat(wanted - kept), digits = kept + 1);
    if wanted > 0 {
        text.insert(1, '.');
    }
    (if precision.is_none() { without_trailing_zeros(text) } else { text }, format!("p{power:+}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Arguments for std::slice::Iter<'_, u64> {
        type Error = ();

        fn next(&mut self, _: u64) -> Result<u64, ()> {
            Iterator::next(self).copied().ok_or(())
        }

        fn string(&mut self, _: u64) -> Result<Vec<u8>, ()> {
            Ok(b"warp".to_vec())
        }
    }

    fn print(template: &str, arguments: &[u64]) -> String {
        format(template.as_bytes(), &mut arguments.iter()).unwrap()
    }

    #[test]
    fn integers_and_strings_print_as_in_c() {
        let minus_five = -5i64 as u64;
        assert_eq!(
            print("%d|%5d|%-5d|%05d|%+.3d", &[minus_five, 7, 7, minus_five, 7]),
            "-5|    7|7    |-0005|+007"
        );
        assert_eq!(
            print("%u %llu %hhd", &[minus_five, minus_five, 200]),
            "4294967291 18446744073709551611 -56"
        );
        assert_eq!(
            print("%#x %08X %#o %p %.0d|%d", &[255, 255, 8, 4096, 0, 0]),
            "0xff 000000FF 010 0x1000 |0"
        );
        assert_eq!(print("%c%6s|%.2s|%s|%*d", &[65, 1, 1, 0, 3, 1]), "A  warp|wa|(null)|  1");
        assert_eq!(print("100%% %y %", &[]), "100% %y %");
    }

    #[test]
    fn floats_print_as_in_c() {
        let print = |template, values: &[f64]| {
            print(template, &values.iter().map(|x| x.to_bits()).collect::<Vec<_>>())
        };
        assert_eq!(
            print("%f %8.2f %.0f %E", &[1.5, -2.345, 2.5, 12345.678]),
            "1.500000    -2.35 2 1.234568E+04"
        );
        assert_eq!(
            print("%g %g %g %g %#g", &[0.0001, 1e-5, 999999.5, 0.0, 2.0]),
            "0.0001 1e-05 1e+06 0 2.00000"
        );
        assert_eq!(
            print("%a %.1a %f %5F", &[3.0, 0.1, f64::NEG_INFINITY, f64::NAN]),
            "0x1.8p+1 0x1.ap-4 -inf   NAN"
        );
    }
}
