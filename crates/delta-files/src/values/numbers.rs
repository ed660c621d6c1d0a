//! Parses numbers in common formats: `1234.5`, `1,234.50`, `1.234,50`, `12 500`, `1e3`.

const MAX_DIGITS: u16 = 38;
const EXACT_IN_A_DOUBLE: u128 = 1 << 53;

/// The exclusive upper bound of the results of [`Number::signature`].
pub(crate) const SIGNATURES: usize = 3 * 2 * 16 * 16;

/// A whole number with a leading plus and at least this many digits is taken for a phone number.
pub(crate) const PHONE_DIGITS: u16 = 7;

const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The decimal mark. Whichever of point and comma is not the mark may separate thousands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum DecimalMark {
    #[default]
    Point,
    Comma,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Number<'a> {
    text: &'a str,
    mark: DecimalMark,
    is_negative: bool,
    /// All digits as one integer, saturating at `u128::MAX`.
    digits: u128,
    /// The number of digits before the decimal mark.
    whole: u16,
    /// The number of digits after the decimal mark.
    scale: u16,
    /// Whether the number has an exponent, or is NaN or infinite.
    is_scientific: bool,
    pub is_grouped: bool,
    /// Whether the text is a code that would lose a leading zero or plus as a number, such as
    /// `01067` or `+43664123456`.
    pub is_code: bool,
}

impl<'a> Number<'a> {
    #[inline]
    pub(crate) fn parse(text: &'a str, mark: DecimalMark) -> Option<Self> {
        Self::plain(text, mark).or_else(|| Self::formatted(text, mark))
    }

    /// Parses a double that has no exponent or thousands separators. This is the fast path for most
    /// values.
    #[inline(always)]
    pub(crate) fn plain_double(text: &str, mark: DecimalMark) -> Option<f64> {
        Number::plain(text, mark)?.double()
    }

    /// Returns a small integer that encodes a number's length, its decimal mark and that mark's
    /// position, and whether it starts with zero. Values with equal signatures give the same
    /// evidence about a column's type. Returns `None` for long or otherwise formatted text.
    #[inline(always)]
    pub(crate) fn signature(text: &str) -> Option<usize> {
        let bytes = text.as_bytes();
        let size = bytes.strip_prefix(b"-").unwrap_or(bytes);
        let first = *size.first().filter(|_| size.len() < 16)?;
        let others = size
            .iter()
            .rev()
            .fold(0_u32, |others, byte| others << 1 | u32::from(!byte.is_ascii_digit()));
        let at = others.trailing_zeros() as usize % 16;
        let mark = match size[at] {
            _ if others == 0 => 0,
            b'.' => 1,
            b',' => 2,
            _ => return None,
        };
        (others & others.wrapping_sub(1) == 0)
            .then_some(((mark * 2 + usize::from(first == b'0')) * 16 + at) * 16 + size.len())
    }

    /// Parses `text` twice: with a decimal point, and with a decimal comma.
    #[inline]
    pub(crate) fn readings(text: &'a str) -> [Option<Self>; 2] {
        match Self::plain(text, DecimalMark::Point) {
            Some(number) if number.scale == 0 => [Some(number); 2],
            Some(number) if number.scale != 3 => [Some(number), None],
            _ => [DecimalMark::Point, DecimalMark::Comma].map(|mark| Self::parse(text, mark)),
        }
    }

    /// Parses the common form: an optional minus, digits, and an optional fraction, short enough
    /// for the digits to fit 64 bits.
    #[inline(always)]
    fn plain(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let is_negative = text.starts_with('-');
        let bytes = &text.as_bytes()[usize::from(is_negative)..];
        let mut digits = 0_u64;
        let mut whole = bytes.len();
        if bytes.len() > 19 {
            return None;
        }
        for (at, byte) in bytes.iter().enumerate() {
            match byte.wrapping_sub(b'0') {
                digit @ 0..=9 => digits = digits * 10 + u64::from(digit),
                _ if *byte == mark.signs().0 && whole == bytes.len() && at + 1 < whole => {
                    whole = at
                }
                _ => return None,
            }
        }
        (whole > 0).then(|| Self {
            text,
            mark,
            is_negative,
            digits: digits.into(),
            whole: whole as u16,
            scale: bytes.len().saturating_sub(whole + 1) as u16,
            is_code: whole > 1 && bytes[0] == b'0',
            ..Self::default()
        })
    }

    fn formatted(text: &'a str, mark: DecimalMark) -> Option<Self> {
        // Accountants write negative numbers as `(7.50)` or `7,50-`. Require a fraction or
        // thousands separators, since `(7)` may be a footnote and `7-` a range.
        let in_brackets = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        if let Some(size) = in_brackets.or(text.strip_suffix('-')) {
            let is_bare =
                size.starts_with(|first: char| first.is_ascii_digit()) && !size.ends_with('-');
            let number = is_bare
                .then(|| Self::parse(size, mark))?
                .filter(|number| number.scale > 0 || number.is_grouped)?;
            return Some(Self { is_negative: true, ..number });
        }
        let rest = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        let is_negative = text.starts_with(['-', '−']);
        let mut number = Self { text, mark, is_negative, ..Self::default() };
        if ["NaN", "nan", "Infinity", "Inf", "inf"].contains(&rest) {
            return Some(Self { is_scientific: true, ..number });
        }
        let (mantissa, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
        let (whole, fraction) = match mantissa.split_once(char::from(mark.signs().0)) {
            Some((_, "")) => return None,
            parts => parts.unwrap_or((mantissa, "")),
        };
        if let Some(separator) = whole.chars().find(|character| !character.is_ascii_digit()) {
            let mut groups = whole.split(separator);
            let first = groups.next()?;
            number.is_grouped = (separator == char::from(mark.signs().1)
                || [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'].contains(&separator))
                && (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups.all(|group| group.len() == 3 && is_digits(group));
            number.is_grouped.then_some(())?;
        }
        let count =
            |part: &str| u16::try_from(part.bytes().filter(u8::is_ascii_digit).count()).ok();
        number.whole = count(whole)?;
        number.scale = count(fraction)?;
        number.digits =
            mantissa.bytes().filter(u8::is_ascii_digit).fold(0, |digits: u128, digit| {
                digits.saturating_mul(10).saturating_add((digit - b'0').into())
            });
        number.is_scientific = !exponent.is_empty();
        number.is_code = (number.whole > 1 && whole.starts_with('0'))
            || (text.starts_with('+') && number.scale == 0 && number.whole >= PHONE_DIGITS);
        // Text such as `12e3456`, which is beyond a double's range, is more likely an ID than a
        // number.
        let is_in_range = || {
            let size = number.float::<f64>().filter(|size| size.is_finite());
            size.is_some_and(|size| size != 0.0 || number.digits == 0)
        };
        (is_digits(fraction) && !mantissa.is_empty() && is_in_range()).then_some(number)
    }

    /// Whether `other`, the same text parsed with the other decimal mark, has the same value.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self.scale == other.scale
    }

    /// Whether the text looks like an IPv4 address such as `10.100.100.100`, which would also parse
    /// as a number with points between thousands.
    pub(crate) fn is_like_an_address(&self) -> bool {
        self.is_grouped && self.text.split('.').map(|part| part.parse::<u8>().is_ok()).eq([true; 4])
    }

    fn canonical(&self) -> String {
        let characters =
            self.text.trim_start_matches(['-', '−', '+']).chars().filter_map(|character| {
                match character {
                    _ if character == char::from(self.mark.signs().0) => Some('.'),
                    _ => (character.is_ascii_alphanumeric() || "+-".contains(character))
                        .then_some(character),
                }
            });
        self.is_negative.then_some('-').into_iter().chain(characters).collect()
    }

    pub(crate) fn float<T: std::str::FromStr>(&self) -> Option<T> {
        self.canonical().replace("-N", "N").replace("-n", "n").parse().ok()
    }

    #[inline(always)]
    pub(crate) fn double(&self) -> Option<f64> {
        if self.is_scientific
            || self.digits >= EXACT_IN_A_DOUBLE
            || usize::from(self.scale) >= POWERS_OF_TEN.len()
        {
            return self.float();
        }
        // Both operands are exact, so the quotient is rounded correctly.
        let size = self.digits as i64 as f64 / POWERS_OF_TEN[usize::from(self.scale)];
        Some(if self.is_negative { -size } else { size })
    }

    /// Returns the value times `10^scale`, rounded half up, and whether the result is exact.
    #[inline]
    pub(crate) fn scaled(&self, scale: u8) -> Option<(i128, bool)> {
        let mut shift = i32::from(scale) - i32::from(self.scale);
        if self.is_scientific {
            shift = shift.checked_add(self.text.split_once(['e', 'E'])?.1.parse().ok()?)?;
        }
        let digits = i128::try_from(self.digits).ok()?;
        let (size, is_exact) = match shift {
            0 => (digits, true),
            _ if digits == 0 => (0, true),
            1.. => (digits.checked_mul(10_i128.checked_pow(shift.unsigned_abs())?)?, true),
            _ => 10_i128.checked_pow(shift.unsigned_abs()).map_or((0, false), |unit| {
                (digits / unit + i128::from(digits % unit >= unit / 2), digits % unit == 0)
            }),
        };
        Some((if self.is_negative { -size } else { size }, is_exact))
    }

    /// Whether the nearest double prints as the same digits, either in its shortest form or with
    /// the same number of decimals, as C's `%.17g` prints it.
    #[inline]
    pub(super) fn round_trips_as_double(&self) -> bool {
        let trimmed =
            |text: &str| text.trim_matches(['+', '-', '0']).trim_end_matches('.').to_owned();
        match self.scale {
            _ if self.is_scientific || self.digits < 10_u128.pow(15) => true,
            // `%.17g` prints a whole number of more than 17 digits with an exponent.
            0 => self.digits < 10_u128.pow(17) && self.digits as f64 as u128 == self.digits,
            _ => self.double().is_some_and(|value| {
                let shortest =
                    if value.fract() == 0.0 { format!("{value}.") } else { value.to_string() };
                let own = trimmed(&self.canonical());
                trimmed(&shortest) == own
                    || trimmed(&format!("{value:.*}", usize::from(self.scale))) == own
            }),
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

impl DecimalMark {
    /// Returns the decimal mark and the thousands separator.
    fn signs(self) -> (u8, u8) {
        if self == Self::Point { (b'.', b',') } else { (b',', b'.') }
    }
}

/// The precision, scale and range that a type needs to hold a set of numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Digits {
    whole: u16,
    scale: u16,
    is_scientific: bool,
    exceeds_long: bool,
    exceeds_double: bool,
}

impl Digits {
    #[inline]
    pub(crate) fn of(number: &Number) -> Self {
        Self {
            whole: number.whole,
            scale: number.scale,
            is_scientific: number.is_scientific,
            exceeds_long: number.digits > i64::MAX as u128 + u128::from(number.is_negative),
            exceeds_double: !number.round_trips_as_double(),
        }
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.is_scientific |= other.is_scientific;
        self.exceeds_long |= other.exceeds_long;
        self.exceeds_double |= other.exceeds_double;
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.scale == 0 && !self.is_scientific
    }

    /// Returns the first of BIGINT, DOUBLE, DECIMAL and STRING that keeps every digit.
    pub(crate) fn data_type(&self) -> delta_log::DataType {
        use delta_log::DataType::{Decimal, Double, Long, String};
        match self {
            _ if self.is_whole() && !self.exceeds_long => Long,
            Self { exceeds_double: false, .. } => Double,
            Self { is_scientific: false, .. }
                if self.whole.saturating_add(self.scale) <= MAX_DIGITS =>
            {
                Decimal(MAX_DIGITS as u8, self.scale as u8)
            }
            _ => String,
        }
    }
}
