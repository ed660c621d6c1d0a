//! The formats of Java's `Formatter`, in the locale of the United States.

use delta_error::{Error, ErrorClass, Result};

use super::rows::check_size;
use super::sequence::Sequence;

use crate::builtins::misc::murmur3;
use crate::float_digits::scientific;

/// A value to format.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Null,
    Boolean(bool),
    /// An integer and its width in bits.
    Integer(i64, u32),
    Float(f32),
    Double(f64),
    /// A decimal's digits and scale.
    Decimal(i128, u8),
    Text(&'a str),
}

/// A format: specifiers with the text before each, and the text at the end.
pub(super) struct Format(Vec<(String, Specifier)>, String);

struct Specifier {
    source: String,
    /// The index of the value, for a conversion that takes one.
    argument: Option<usize>,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn invalid(specifier: &str, problem: &str) -> Error {
    Error::new(ErrorClass::InvalidParameterValue, format!("the format `%{specifier}` {problem}"))
}

/// Consumes the characters at the start of `rest` that pass `test`.
fn take<'a>(rest: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|own| !test(own)).unwrap_or(rest.len()));
    taken
}

fn take_number(rest: &mut &str) -> Option<usize> {
    let digits = take(rest, |own| own.is_ascii_digit());
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

impl Format {
    pub(super) fn parse(mut rest: &str) -> Result<Self> {
        let mut parts = Vec::new();
        let mut ordinary = 0..;
        let mut last = None;
        while let Some((text, after)) = rest.split_once('%') {
            let mut specifier;
            (specifier, rest) = Specifier::parse(after)?;
            if !"%n".contains(specifier.conversion) {
                if !specifier.flags.contains('<') {
                    last = specifier.argument.or_else(|| ordinary.next());
                }
                let missing = || invalid(&specifier.source, "has no value before it");
                specifier.argument = Some(last.ok_or_else(missing)?);
            }
            parts.push((text.to_owned(), specifier));
        }
        Ok(Self(parts, rest.to_owned()))
    }

    pub(super) fn write<'a>(
        &self,
        value_at: impl Fn(usize) -> Option<Value<'a>>,
        out: &mut String,
    ) -> Result<()> {
        for (text, specifier) in &self.0 {
            let value = specifier.argument.map_or(Some(Value::Null), &value_at);
            let value = value.ok_or_else(|| invalid(&specifier.source, "has no value"))?;
            let mut field = specifier.format(value)?;
            if specifier.conversion.is_ascii_uppercase() {
                field = field.to_uppercase();
            }
            let spaces = " ".repeat(specifier.width.saturating_sub(field.encode_utf16().count()));
            let is_left = specifier.has('-');
            out.push_str(text);
            out.extend(if is_left { [field, spaces] } else { [spaces, field] });
            check_size(out.len())?;
        }
        out.push_str(&self.1);
        Ok(())
    }
}

impl Specifier {
    /// Parses what follows a `%`, and returns the remaining text too.
    fn parse(text: &str) -> Result<(Self, &str)> {
        let mut rest = text;
        let position = take_number(&mut rest).filter(|_| rest.starts_with('$'));
        rest = if position.is_some() { &rest[1..] } else { text };
        let flags = take(&mut rest, |own| "-#+ 0,(<".contains(own));
        let width = take_number(&mut rest);
        let precision = rest.strip_prefix('.').map(|after| {
            rest = after;
            take_number(&mut rest)
        });
        let conversion = rest.chars().next().ok_or_else(|| invalid(text, "is incomplete"))?;
        let (source, rest) = text.split_at(text.len() - rest.len() + conversion.len_utf8());
        let (allowed_flags, has_precision) = match conversion {
            's' | 'S' | 'b' | 'B' | 'h' | 'H' => ("-<", true),
            'c' | 'C' | '%' => ("-<", false),
            'n' if width.is_none() => ("", false),
            'd' => ("-+ 0,(<", false),
            'o' | 'x' | 'X' => ("-#0<", false),
            'f' => ("-#+ 0,(<", true),
            'e' | 'E' => ("-#+ 0(<", true),
            'g' | 'G' => ("-+ 0,(<", true),
            'a' | 'A' => ("-#+ 0<", true),
            // Spark would take a timestamp's microseconds for milliseconds, in the JVM's zone.
            't' | 'T' => {
                let error = Error::unsupported(format!("the format `%{source}`"));
                return Err(error.with_advice("Use date_format"));
            }
            _ => return Err(invalid(source, "is not known. Write `%%` for a percent sign")),
        };
        let has_all = |wanted: &str| wanted.chars().all(|flag| flags.contains(flag));
        let is_valid = flags.chars().all(|flag| allowed_flags.contains(flag))
            && flags.chars().all(|flag| flags.matches(flag).count() == 1)
            && !has_all("+ ")
            && !has_all("-0")
            && (width.is_some() || !flags.contains(['-', '0']))
            && precision.is_none_or(|digits| digits.is_some() && has_precision);
        if !is_valid {
            return Err(invalid(source, "has flags or a precision that do not fit it"));
        }
        if position == Some(0) {
            return Err(invalid(source, "must count the values from 1"));
        }
        let specifier = Self {
            source: source.to_owned(),
            argument: position.filter(|_| !"%n".contains(conversion)).map(|own| own - 1),
            flags: flags.to_owned(),
            width: width.unwrap_or(0),
            precision: precision.flatten(),
            conversion,
        };
        check_size(specifier.width.max(specifier.precision.unwrap_or(0)))?;
        Ok((specifier, rest))
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    /// Formats a value, but for the spaces around it and upper case.
    fn format(&self, value: Value) -> Result<String> {
        let cut = |text: &str| text[..text.offset(self.precision.unwrap_or(usize::MAX))].to_owned();
        Ok(match (self.conversion.to_ascii_lowercase(), value) {
            ('%', _) => "%".to_owned(),
            ('n', _) => "\n".to_owned(),
            ('b', Value::Null | Value::Boolean(false)) => cut("false"),
            ('b', _) => cut("true"),
            ('s', _) | (_, Value::Null) => cut(&value.to_text()),
            ('h', _) => cut(&format!("{:x}", value.hash_code()?)),
            ('c', Value::Integer(code, ..64)) => {
                let character = u32::try_from(code).ok().and_then(char::from_u32);
                character.ok_or_else(|| invalid(&self.source, "needs a code point"))?.into()
            }
            ('d', Value::Integer(number, _)) => {
                self.signed(number < 0, &number.unsigned_abs().to_string())
            }
            (radix @ ('o' | 'x'), Value::Integer(number, bits)) => {
                let number = number.cast_unsigned() & (u64::MAX >> (64 - bits));
                let (prefix, digits) = match radix {
                    'o' => ("0", format!("{number:o}")),
                    _ => ("0x", format!("{number:x}")),
                };
                self.zero_padded(if self.has('#') { prefix } else { "" }, &digits)
            }
            ('a' | 'e' | 'f' | 'g', Value::Float(number)) => self.floating(number.into()),
            ('a' | 'e' | 'f' | 'g', Value::Double(number)) => self.floating(number),
            ('e' | 'f' | 'g', Value::Decimal(digits, scale)) => {
                self.signed(digits < 0, &self.fractional(Digits::of_decimal(digits, scale)))
            }
            _ => return Err(invalid(&self.source, "does not fit the type of its value")),
        })
    }

    fn floating(&self, number: f64) -> String {
        if number.is_nan() {
            "NaN".to_owned()
        } else if number.is_infinite() {
            let (before, after) = self.sign(number < 0.0);
            format!("{before}Infinity{after}")
        } else if self.conversion.eq_ignore_ascii_case(&'a') {
            self.hexadecimal(number)
        } else {
            self.signed(number.is_sign_negative(), &self.fractional(Digits::of_float(number)))
        }
    }

    /// Writes a finite number with hexadecimal digits and a binary exponent.
    fn hexadecimal(&self, number: f64) -> String {
        const DIGITS: usize = 13;
        let places = self.precision.map(|places| places.max(1));
        let kept = places.filter(|places| *places < DIGITS);
        let mut size = number.abs();
        let mut exponent = 0;
        if kept.is_some() && size.is_subnormal() {
            size *= 2_f64.powi(54);
            exponent = -54;
        }
        let mut bits = size.to_bits();
        if let Some(kept) = kept {
            // Halves go to the even digit, and a carry runs on into the exponent.
            let unit = 1 << (4 * (DIGITS - kept));
            bits = (bits + unit / 2 - 1 + (bits / unit) % 2) / unit * unit;
        }
        let biased = (bits >> 52) as i32;
        exponent += if bits == 0 { 0 } else { biased.max(1) - 1023 };
        let fraction = format!("{:013x}", bits % (1 << 52));
        let fraction = fraction.trim_end_matches('0');
        let whole = biased.min(1);
        let shortest = format!("{whole}.{fraction:0<1}p{exponent}");
        // Java counts the leading zeros before it adds trailing ones.
        let prefix = format!("{}0x", self.sign(number.is_sign_negative()).0);
        let padded = self.zero_padded(&prefix, &shortest);
        let zeros = "0".repeat(places.unwrap_or(1).saturating_sub(fraction.len().max(1)));
        padded.replace('p', &(zeros + "p"))
    }

    fn fractional(&self, mut digits: Digits) -> String {
        let precision = self.precision.unwrap_or(6) as i64;
        let point = if self.has('#') && precision == 0 { "." } else { "" };
        let (places, is_scientific) = match self.conversion {
            'f' => {
                digits.round(digits.point + precision);
                (precision, false)
            }
            'e' | 'E' => {
                digits.round(precision + 1);
                (precision, true)
            }
            _ => {
                let precision = precision.max(1);
                digits.round(precision);
                let is_plain = (-3..=precision).contains(&digits.point);
                (precision - if is_plain { digits.point } else { 1 }, !is_plain)
            }
        };
        if !is_scientific {
            return digits.plain(places) + point;
        }
        let exponent = std::mem::replace(&mut digits.point, 1) - 1;
        format!("{}{point}e{exponent:+03}", digits.plain(places))
    }

    /// Returns what stands before and after a number.
    fn sign(&self, is_negative: bool) -> (&'static str, &'static str) {
        if is_negative {
            return if self.has('(') { ("(", ")") } else { ("-", "") };
        }
        (["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or_default(), "")
    }

    /// Adds the sign, the separators of thousands and leading zeros to a number.
    fn signed(&self, is_negative: bool, mut magnitude: &str) -> String {
        let whole = take(&mut magnitude, |own| own.is_ascii_digit());
        let mut text = String::new();
        for (index, digit) in whole.char_indices() {
            if self.has(',') && index > 0 && (whole.len() - index).is_multiple_of(3) {
                text.push(',');
            }
            text.push(digit);
        }
        let (before, after) = self.sign(is_negative);
        self.zero_padded(before, &(text + magnitude + after))
    }

    fn zero_padded(&self, prefix: &str, rest: &str) -> String {
        let width = if self.has('0') { self.width } else { 0 };
        [prefix, &"0".repeat(width.saturating_sub(prefix.len() + rest.len())), rest].concat()
    }
}

impl Value<'_> {
    /// Returns what Java's `hashCode` gives for the object that Spark holds the value in.
    fn hash_code(self) -> Result<u32> {
        let folded = |bits: u64| (bits ^ (bits >> 32)) as u32;
        Ok(match self {
            Self::Null => 0,
            Self::Boolean(true) => 1231,
            Self::Boolean(false) => 1237,
            Self::Integer(number, 64) => folded(number.cast_unsigned()),
            Self::Integer(number, _) => number as u32,
            Self::Float(number) => number.to_bits(),
            Self::Double(number) => folded(number.to_bits()),
            Self::Text(text) => murmur3::hash(42, text.as_bytes()),
            Self::Decimal(..) => return Err(Error::unsupported("the format `%h` for a decimal")),
        })
    }

    /// Returns what Java's `toString` gives.
    fn to_text(self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Boolean(value) => value.to_string(),
            Self::Integer(number, _) => number.to_string(),
            Self::Text(text) => text.to_owned(),
            Self::Float(number) => float_text(number.into(), Digits::of_float(number)),
            Self::Double(number) => float_text(number, Digits::of_float(number)),
            Self::Decimal(number, scale) => {
                let sign = if number < 0 { "-" } else { "" };
                let mut digits = Digits::of_decimal(number, scale);
                let exponent = digits.digits.len() as i64 - i64::from(scale) - 1;
                if exponent >= -6 {
                    return format!("{sign}{}", digits.plain(scale.into()));
                }
                digits.point = 1;
                format!("{sign}{}E{exponent}", digits.plain(digits.places()))
            }
        }
    }
}

fn float_text(number: f64, mut digits: Digits) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if number.is_nan() {
        return "NaN".to_owned();
    }
    if number.is_infinite() {
        return format!("{sign}Infinity");
    }
    let mut exponent = String::new();
    if !(-2..=7).contains(&digits.point) {
        exponent = format!("E{}", std::mem::replace(&mut digits.point, 1) - 1);
    }
    format!("{sign}{}{exponent}", digits.plain(digits.places().max(1)))
}

/// The decimal digits of a number without a sign. Java rounds these, not the exact binary value.
struct Digits {
    /// ASCII digits, without leading zeros unless the number is zero.
    digits: Vec<u8>,
    /// How many digits stand before the point. It is 1 for zero.
    point: i64,
}

impl Digits {
    /// Returns the digits of a finite float.
    fn of_float(number: impl Into<f64> + Copy + std::fmt::LowerExp) -> Self {
        let text = scientific(number);
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).collect();
        Self { digits, point: exponent.parse().unwrap_or(0) + 1 }
    }

    fn of_decimal(number: i128, scale: u8) -> Self {
        let digits = number.unsigned_abs().to_string().into_bytes();
        let point = if number == 0 { 1 } else { digits.len() as i64 - i64::from(scale) };
        Self { digits, point }
    }

    /// Returns how many digits stand after the point.
    fn places(&self) -> i64 {
        self.digits.len() as i64 - self.point
    }

    /// Keeps the first `count` digits, and rounds half up.
    fn round(&mut self, count: i64) {
        let Ok(count) = usize::try_from(count) else { return self.digits.clear() };
        let rounds_up = self.digits.get(count).is_some_and(|digit| *digit >= b'5');
        self.digits.truncate(count);
        if rounds_up {
            while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
            if let Some(last) = self.digits.last_mut() {
                *last += 1;
            } else {
                self.digits.push(b'1');
                self.point += 1;
            }
        }
    }

    /// Writes the number without an exponent, and with `places` digits after the point.
    fn plain(&self, places: i64) -> String {
        let digit = |index: i64| {
            let digit = usize::try_from(index).ok().and_then(|index| self.digits.get(index));
            digit.map_or('0', |digit| char::from(*digit))
        };
        let whole = (0.min(self.point - 1)..self.point).map(digit);
        let fraction = (self.point..self.point + places).map(digit);
        whole.chain((places > 0).then_some('.')).chain(fraction).collect()
    }
}
