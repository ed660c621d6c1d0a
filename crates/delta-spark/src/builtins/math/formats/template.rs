//! The formats of `to_number` and `to_char`, such as `S9,999.00`.

use delta_error::{Error, ErrorClass, Result};

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// `S`.
    PlusOrMinus,
    /// `MI`.
    Minus,
    /// `PR`.
    Brackets,
}

/// The digits between two thousands separators.
struct Group {
    width: usize,
    /// Whether it starts with `0`, and so has all of its digits.
    is_padded: bool,
}

/// A parsed format.
pub(super) struct Template {
    pub text: String,
    leading_sign: Option<Sign>,
    has_dollar: bool,
    groups: Vec<Group>,
    /// The number of digits after the point, if there is a point.
    places: Option<usize>,
    trailing_sign: Option<Sign>,
}

/// Removes `prefix` from `rest`, and returns whether it was there.
fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn take<'a>(rest: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|next| !test(next)).unwrap_or(rest.len()));
    taken
}

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let invalid = |problem: &str| {
            Error::new(ErrorClass::InvalidFormat, format!("the number format `{text}` {problem}"))
        };
        let sign = |rest: &mut &str| {
            let signs = [("S", Sign::PlusOrMinus), ("MI", Sign::Minus), ("PR", Sign::Brackets)];
            signs.into_iter().find(|(letters, _)| eat(rest, letters)).map(|(_, sign)| sign)
        };
        let normal = text.to_uppercase().replace('G', ",").replace('D', ".");
        let rest = &mut normal.as_str();
        let leading_sign = sign(rest);
        let has_dollar = eat(rest, "$");
        let whole = take(rest, |next| "09,".contains(next));
        let places = eat(rest, ".").then(|| take(rest, |next| "09".contains(next)).len());
        let trailing_sign = sign(rest);
        if !rest.is_empty() || leading_sign == Some(Sign::Brackets) {
            return Err(invalid(
                "must have these parts in order: [S|MI] [$] 9,999 [.99] [S|MI|PR]",
            ));
        }
        if whole.is_empty() && places.unwrap_or(0) == 0 {
            return Err(invalid("needs a digit, `0` or `9`"));
        }
        if leading_sign.is_some() && leading_sign == trailing_sign {
            return Err(invalid("has its sign twice"));
        }
        let groups = whole.split(',').filter(|_| !whole.is_empty());
        let groups: Vec<_> =
            groups.map(|own| Group { width: own.len(), is_padded: own.starts_with('0') }).collect();
        if groups.iter().any(|group| group.width == 0) {
            return Err(invalid("needs digits on both sides of each thousands separator"));
        }
        Ok(Self { text: text.to_owned(), leading_sign, has_dollar, groups, places, trailing_sign })
    }

    /// Returns the number of all digits, and of those after the point.
    pub(super) fn digits(&self) -> (usize, usize) {
        let scale = self.places.unwrap_or(0);
        (self.groups.iter().map(|group| group.width).sum::<usize>() + scale, scale)
    }

    /// Returns the unscaled digits of `text`, or `None` if it does not fit the format.
    pub(super) fn read(&self, mut text: &str) -> Option<i128> {
        let rest = &mut text;
        let has_bracket = self.trailing_sign == Some(Sign::Brackets) && eat(rest, "<");
        let is_minus = |rest: &mut &str, sign| match sign {
            Some(Sign::PlusOrMinus) if eat(rest, "+") => false,
            Some(Sign::PlusOrMinus | Sign::Minus) => eat(rest, "-"),
            _ => false,
        };
        let mut is_negative = has_bracket ^ is_minus(rest, self.leading_sign);
        if self.has_dollar && !eat(rest, "$") {
            return None;
        }
        // White space may stand anywhere among the digits.
        let is_part = |next: char| next.is_ascii_digit() || next == ',' || next.is_whitespace();
        let count = |part: &str| part.bytes().filter(u8::is_ascii_digit).count();
        let whole = if self.groups.is_empty() { "" } else { take(rest, is_part) };
        let mut parts = whole.rsplit(',').filter(|_| !whole.is_empty());
        let fits = self.groups.iter().rev().all(|group| {
            let found = parts.next().map_or(0, count);
            found == group.width || (found < group.width && !group.is_padded)
        });
        let places = self.places.unwrap_or(0);
        let has_point = self.places.is_some() && eat(rest, ".");
        let fraction = if places > 0 { take(rest, is_part) } else { "" };
        is_negative ^= is_minus(rest, self.trailing_sign);
        let is_complete = (!has_bracket || eat(rest, ">")) && rest.is_empty();
        if !fits || parts.next().is_some() || !is_complete || fraction.contains(',') {
            return None;
        }
        let digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
        let found = count(fraction);
        if count(whole) + found == 0 || found > places || (found > 0 && !has_point) {
            return None;
        }
        let size = digits.fold(0, |size: i128, digit| size * 10 + i128::from(digit - b'0'));
        let size = size * 10_i128.pow((places - found) as u32);
        Some(if is_negative { -size } else { size })
    }

    /// Writes the decimal with the unscaled value `digits`.
    pub(super) fn write(&self, digits: i128, scale: u8) -> String {
        let is_negative = digits < 0;
        let (whole, fraction) = self.padded(digits.unsigned_abs(), scale.into());
        let mut out = Output(Vec::new());
        if is_negative && self.trailing_sign == Some(Sign::Brackets) {
            out.0.push(b'<');
        }
        out.sign(self.leading_sign, is_negative);
        out.0.extend(self.has_dollar.then_some(b'$'));
        let mut whole = whole.bytes();
        for (index, group) in self.groups.iter().enumerate() {
            match out.0.last() {
                _ if index == 0 => {}
                Some(last) if last.is_ascii_digit() => out.0.push(b','),
                _ => out.space(),
            }
            for digit in whole.by_ref().take(group.width) {
                match digit {
                    b' ' if group.is_padded => out.0.push(b'0'),
                    b' ' => out.space(),
                    _ => out.0.push(digit),
                }
            }
        }
        if self.places.is_some() {
            if let Some(last @ b' ') = out.0.last_mut() {
                *last = b'0';
            }
            out.0.push(b'.');
            out.0.extend(fraction.bytes());
        }
        out.sign(self.trailing_sign, is_negative);
        out.blank_lone_point();
        out.0.into_iter().map(char::from).collect()
    }

    /// Returns the digits before and after the point, each as many as the format has.
    fn padded(&self, size: u128, scale: usize) -> (String, String) {
        let (precision, places) = self.digits();
        let width = precision - places;
        let text = format!("{size:0scale$}");
        let (whole, fraction) = text.split_at(text.len() - scale);
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        if whole.len() > width || fraction.len() > places {
            return ("#".repeat(width), "#".repeat(places));
        }
        (
            " ".repeat(width - whole.len()) + whole,
            fraction.to_owned() + &"0".repeat(places - fraction.len()),
        )
    }
}

/// A number that is being written. It keeps signs next to the digits.
struct Output(Vec<u8>);

impl Output {
    /// Adds a space, before any signs at the end.
    fn space(&mut self) {
        let signs = self.0.iter().rev().take_while(|last| b"+-<".contains(last)).count();
        self.0.insert(self.0.len() - signs, b' ');
    }

    /// Adds a sign, before any spaces at the end.
    fn sign(&mut self, sign: Option<Sign>, is_negative: bool) {
        let symbol = match (sign, is_negative) {
            (None, _) => return,
            (Some(Sign::Minus), false) => return self.0.push(b' '),
            (Some(Sign::Brackets), false) => return self.0.extend(b"  "),
            (Some(Sign::PlusOrMinus), false) => b'+',
            (Some(Sign::Brackets), true) => b'>',
            (Some(_), true) => b'-',
        };
        self.blank_lone_point();
        let spaces = self.0.iter().rev().take_while(|last| **last == b' ').count();
        self.0.insert(self.0.len() - spaces, symbol);
    }

    /// Replaces a point that no digit follows by a space.
    fn blank_lone_point(&mut self) {
        if let Some(point @ b'.') = self.0.iter_mut().rfind(|last| **last != b' ') {
            *point = b' ';
        }
    }
}
