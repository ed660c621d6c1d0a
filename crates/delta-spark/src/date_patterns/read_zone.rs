//! Reads the zone and offset fields of a date pattern.

use super::parse::Reader;
use super::resolve::ParsedZone;
use super::zone_names;

/// The length of the longest name of a region.
const MAX_REGION_LENGTH: usize = 32;

impl Reader<'_> {
    pub(super) fn read_zone(&mut self, letter: char, count: usize) -> Option<()> {
        let offset = match (letter, count) {
            ('V' | 'z', _) => {
                self.fields.zone = Some(self.zone(letter == 'z', count == 4)?);
                return Some(());
            }
            ('O', _) | ('Z', 4) => self.gmt_offset(count == 4)?,
            ('X', _) | ('Z', 5) if self.eat("Z") => 0,
            ('Z', ..=3) => self.offset(2)?,
            _ => self.offset(count)?,
        };
        self.fields.set('X', offset)
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat("-") { Some(-1) } else { self.eat("+").then_some(1) }
    }

    /// Consumes minutes or seconds with the separator before them, or nothing.
    fn sixtieths(&mut self, separator: &str) -> Option<i64> {
        let start = self.rest;
        let number = if self.eat(separator) { self.number(2) } else { None };
        let number = number.filter(|number| *number < 60);
        if number.is_none() {
            self.rest = start;
        }
        number
    }

    /// Consumes an offset as `count` letters `x` write it, and returns its seconds.
    fn offset(&mut self, count: usize) -> Option<i64> {
        let separator = if matches!(count, 3 | 5) { ":" } else { "" };
        let sign = self.sign()?;
        let hours = self.number(2)?;
        let minutes = self.sixtieths(separator).or((count == 1).then_some(0))?;
        let seconds = if count >= 4 { self.sixtieths(separator) } else { None };
        Some(sign * (hours * 3_600 + minutes * 60 + seconds.unwrap_or(0)))
    }

    /// Consumes an offset such as `GMT+2`, or `GMT+02:00` if `is_full`, and returns its seconds.
    fn gmt_offset(&mut self, is_full: bool) -> Option<i64> {
        self.eat("GMT").then_some(())?;
        let Some(sign) = self.sign() else { return Some(0) };
        let hours = self.number(if is_full { 2 } else { self.count_digits(2).max(1) })?;
        let minutes = self.sixtieths(":").or((!is_full).then_some(0))?;
        Some(sign * (hours * 3_600 + minutes * 60 + self.sixtieths(":").unwrap_or(0)))
    }

    /// Consumes an offset, a region or, if `takes_names`, a name such as `PDT`.
    fn zone(&mut self, takes_names: bool, is_long: bool) -> Option<ParsedZone> {
        if self.rest.starts_with(['+', '-']) {
            return self.offset(5).map(ParsedZone::Offset);
        }
        if ["UTC", "GMT0", "GMT", "UT"].iter().any(|prefix| self.eat(prefix)) {
            let start = self.rest;
            let offset = self.offset(5);
            if offset.is_none() {
                self.rest = start;
            }
            return Some(ParsedZone::Offset(offset.unwrap_or(0)));
        }
        let text = self.rest;
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
        let longest = text.bytes().take(MAX_REGION_LENGTH).take_while(is_part).count();
        let region = (1..=longest).rev().find_map(|end| Some((end, text[..end].parse().ok()?)));
        let named = if takes_names { zone_names::at_start_of(text, is_long) } else { None };
        // Of two matches of one length, the last wins, so `EST` is a name and not a region.
        if let Some((end, zone)) = region.into_iter().chain(named).max_by_key(|(end, _)| *end) {
            self.rest = &text[end..];
            return Some(ParsedZone::Region(zone));
        }
        if takes_names && zone_names::may_be_name(text, is_long) {
            self.has_unknown_zone.set(true);
        }
        self.eat("Z").then_some(ParsedZone::Offset(0))
    }
}
