//! Tokenizes CSV text into cells. Existing CSV crates do not distinguish `""` from an empty field,
//! which is NULL.

use crate::chunks::{Fault, Framing};
use crate::formulas;
use crate::options::ReadOptions;
use crate::separator::Separator;

/// The characters that structure a CSV file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    /// The field separator, or `None` for a file with a single column.
    pub separator: Option<Separator>,
    pub quote: Option<u8>,
    /// The character that escapes a quote in a quoted field. Doubling the quote always works too.
    pub escape: Option<u8>,
    /// The character that starts a comment line.
    pub comment: Option<u8>,
    /// Whether spaces after a separator are skipped, as in `a, b, c`.
    pub is_spaced: bool,
}

/// The byte range of a field's text, in the input or in the tokenizer's buffer of unescaped text.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cell {
    start: u32,
    /// The length in bytes. The top two bits hold the flags `QUOTED` and `UNESCAPED`.
    length: u32,
}

const QUOTED: u32 = 1 << 31;
const UNESCAPED: u32 = 1 << 30;

impl Cell {
    pub(super) fn is_quoted(self) -> bool {
        self.length & QUOTED != 0
    }
}

/// Returns the first position from `at` on that holds either `wanted` byte, or `bytes.len()`.
/// Fields are too short for `memchr` to be faster.
#[inline]
fn find(bytes: &[u8], mut at: usize, wanted: [u8; 2]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk() {
        let zeros = |byte: u8| {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences
        };
        let found = (zeros(wanted[0]) | zeros(wanted[1])) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !wanted.contains(byte)).count()
}

/// Finds the separators and line breaks that can end a field, scanning 64 bytes at a time.
struct Ends {
    separator: u8,
    /// A bitmap of the remaining matches in the 64-byte block that ends at `next_block`.
    found: u64,
    next_block: usize,
}

impl Ends {
    /// Returns the position of the first separator or line break at or after `from`, or
    /// `bytes.len()`. `from` must not decrease between calls.
    #[inline(always)]
    fn first(&mut self, bytes: &[u8], from: usize) -> usize {
        loop {
            while self.found == 0 {
                if self.next_block >= bytes.len() {
                    return bytes.len();
                }
                self.load(&bytes[self.next_block..]);
            }
            let at = self.next_block - 64 + self.found.trailing_zeros() as usize;
            self.found &= self.found - 1;
            if at >= from {
                return at;
            }
        }
    }

    /// Computes the bitmap of matches for the next 64 bytes. Written so that the compiler
    /// vectorizes it.
    fn load(&mut self, rest: &[u8]) {
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(u8::MAX));
        let block: [u8; 64] = rest.first_chunk().copied().unwrap_or_else(padded);
        let flags = block
            .map(|byte| u8::from((byte == self.separator) | (byte == b'\n') | (byte == b'\r')));
        // The multiplication gathers the lowest bit of each of the eight bytes in the top byte.
        let packed =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        self.found =
            flags.as_chunks().0.iter().rev().fold(0, |found, eight| found << 8 | packed(eight));
        self.next_block += 64;
    }
}

impl Dialect {
    /// Returns the separator's first byte. Most separators have only one.
    pub(super) fn first_byte(&self) -> Option<u8> {
        self.separator.map(|separator| separator.bytes[0])
    }

    /// Returns the position of the quote that closes the quote at `open`, and whether the field
    /// contains escapes.
    #[inline]
    fn closing(&self, bytes: &[u8], open: usize) -> Option<(usize, bool)> {
        let quote = bytes[open];
        let mut at = open + 1;
        let mut has_escapes = false;
        loop {
            at = find(bytes, at, [quote, self.escape.unwrap_or(quote)]);
            let found = *bytes.get(at)?;
            let next = bytes.get(at + 1).copied();
            if next == Some(quote) || next == Some(found) {
                at += 2;
                has_escapes = true;
            } else if found == quote {
                return Some((at, has_escapes));
            } else {
                at += 1;
            }
        }
    }

    /// Whether a new field starts right after the bytes `before`. A quote anywhere else is plain
    /// text, as in `5" pipe`.
    fn starts_field(&self, before: &[u8]) -> bool {
        let spaces =
            before.iter().rev().take_while(|byte| self.is_spaced && **byte == b' ').count();
        let before = &before[..before.len() - spaces];
        match (before.last(), &self.separator) {
            (None | Some(b'\r' | b'\n'), _) => true,
            (Some(last), Some(Separator { bytes, length: 1 })) => *last == bytes[0],
            (_, separator) => separator.is_some_and(|long| before.ends_with(long.as_bytes())),
        }
    }
}

impl Framing for Dialect {
    fn whole_records(&mut self, all: &mut [u8], is_last: bool) -> Result<usize, Fault> {
        if is_last {
            return Ok(all.len());
        }
        // Leave the last byte for the next call. It may be the CR of a CRLF or the first of two
        // quotes, which only the byte after it can show.
        let bytes = &all[..all.len().saturating_sub(1)];
        let mut at = 0;
        let mut end = 0;
        loop {
            let open = self.quote.and_then(|quote| match bytes.get(at + 1) {
                Some(next) if *next == quote && bytes[at] != quote => Some(1),
                _ => memchr::memchr(quote, &bytes[at..]),
            });
            let outside = &bytes[at..open.map_or(bytes.len(), |open| at + open)];
            let last_break = match outside {
                [b'\n' | b'\r'] => Some(0),
                [_] => None,
                _ => memchr::memrchr2(b'\n', b'\r', outside),
            };
            if let Some(last) = last_break {
                end = at + last + 1;
            }
            at = match open.map(|open| at + open) {
                Some(open) if self.comment == Some(bytes[end]) => open + 1,
                Some(open) if !self.starts_field(&bytes[..open]) => open + 1,
                Some(open) if let Some((close, _)) = self.closing(bytes, open) => close + 1,
                _ => return Ok(end + usize::from(end > 0 && all[end - 1..=end] == *b"\r\n")),
            };
        }
    }
}

pub(super) struct Tokenizer<'a> {
    text: &'a str,
    dialect: Dialect,
    /// Where the next record starts.
    pub at: usize,
    /// Whether the text has ended inside of a quoted field.
    pub ends_in_quotes: bool,
    unescaped: String,
    ends: Ends,
}

impl<'a> Tokenizer<'a> {
    pub(super) fn new(text: &'a str, dialect: Dialect) -> Self {
        let ends =
            Ends { separator: dialect.first_byte().unwrap_or(b'\n'), found: 0, next_block: 0 };
        let mut tokenizer =
            Self { text, dialect, at: 0, ends_in_quotes: false, unescaped: String::new(), ends };
        tokenizer.skip_comments();
        tokenizer
    }

    #[inline(always)]
    fn skip_comments(&mut self) {
        let bytes = self.text.as_bytes();
        while let Some(comment) = self.dialect.comment
            && bytes.get(self.at) == Some(&comment)
        {
            let end = find(bytes, self.at, *b"\n\r");
            self.at = bytes.len().min(end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")));
        }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.at >= self.text.len()
    }

    #[inline(always)]
    pub(super) fn text(&self, cell: Cell) -> &str {
        let source = if cell.length & UNESCAPED == 0 { self.text } else { &self.unescaped };
        let start = cell.start as usize;
        let length = (cell.length & !(QUOTED | UNESCAPED)) as usize;
        &source[start..start + length]
    }

    /// Appends the cells of the next record.
    #[inline]
    pub(super) fn record(&mut self, cells: &mut Vec<Cell>) -> Result<(), Fault> {
        match self.dialect.separator {
            Some(long) if long.length > 1 => self.fields::<true>(long.as_bytes(), cells)?,
            _ => self.fields::<false>(&[], cells)?,
        }
        self.skip_comments();
        Ok(())
    }

    /// Appends the cells of the next record. `LONG` is true for a multi-byte separator, given in
    /// `long`. It is a constant so that the common single-byte loop has no slice comparison.
    #[inline]
    fn fields<const LONG: bool>(
        &mut self,
        long: &[u8],
        cells: &mut Vec<Cell>,
    ) -> Result<(), Fault> {
        let bytes = self.text.as_bytes();
        let mut at = self.at;
        let Dialect { quote, is_spaced, .. } = self.dialect;
        let separator = self.dialect.first_byte();
        let is_only_its_start =
            |at: usize| LONG && bytes.get(at) == long.first() && !bytes[at..].starts_with(long);
        loop {
            while is_spaced && bytes.get(at) == Some(&b' ') {
                at += 1;
            }
            if quote.is_some() && bytes.get(at).copied() == quote {
                at = self.quoted(at, cells)?;
            } else {
                let mut end = self.ends.first(bytes, at);
                while is_only_its_start(end) {
                    end = self.ends.first(bytes, end + 1);
                }
                cells.push(Cell { start: at as u32, length: (end - at) as u32 });
                at = end;
            }
            self.at = match bytes.get(at) {
                Some(byte) if Some(*byte) == separator && !is_only_its_start(at) => {
                    at += if LONG { long.len() } else { 1 };
                    continue;
                }
                Some(b'\r') if bytes.get(at + 1) == Some(&b'\n') => at + 2,
                Some(b'\r' | b'\n') => at + 1,
                None => at,
                Some(_) => return Err(quote_fault(at, "text follows a closing quote")),
            };
            return Ok(());
        }
    }

    /// Appends the quoted field that starts at `open`, and returns the position after the field.
    fn quoted(&mut self, open: usize, cells: &mut Vec<Cell>) -> Result<usize, Fault> {
        let bytes = self.text.as_bytes();
        let closing = self.dialect.closing(bytes, open);
        let Some((close, has_escapes)) = closing else {
            self.ends_in_quotes = true;
            return Err(quote_fault(open, "a quote is never closed"));
        };
        let mut cell = Cell { start: open as u32 + 1, length: (close - open - 1) as u32 | QUOTED };
        if has_escapes {
            let start = self.unescaped.len();
            let quote = char::from(bytes[open]);
            let escape = self.dialect.escape.map_or(quote, char::from);
            let mut characters = self.text[open + 1..close].chars().peekable();
            while let Some(character) = characters.next() {
                let protects = character == quote || character == escape;
                let protected =
                    characters.next_if(|next| protects && [quote, character].contains(next));
                self.unescaped.push(protected.unwrap_or(character));
            }
            cell = Cell {
                start: start as u32,
                length: (self.unescaped.len() - start) as u32 | QUOTED | UNESCAPED,
            };
        }
        cells.push(cell);
        let is_padding = |byte: &&u8| **byte == b' ' && self.dialect.first_byte() != Some(b' ');
        Ok(close + 1 + bytes[close + 1..].iter().take_while(is_padding).count())
    }
}

fn quote_fault(at: usize, what: &str) -> Fault {
    Fault(
        at,
        format!(
            r"{what}. If quotes are plain text here, give quote => ''; if a backslash protects them, escape => '\\'"
        ),
    )
}

/// The rows of a chunk, each padded or truncated to the same number of cells.
pub(super) struct Rows<'a> {
    tokenizer: Tokenizer<'a>,
    null_value: Option<&'a str>,
    width: usize,
    cells: Vec<Cell>,
    /// The byte offset of each row in the chunk.
    pub starts: Vec<u32>,
    /// The rows with too few or too many fields: the row's index, its number of fields, and its
    /// cells beyond the last column.
    pub uneven: Vec<(usize, usize, Vec<Cell>)>,
    /// The number of rows that were skipped for having no values, not counting trailing blank
    /// lines.
    pub empty: u64,
}

impl<'a> Rows<'a> {
    pub(super) fn parse(
        text: &'a str,
        dialect: Dialect,
        width: usize,
        options: &'a ReadOptions,
    ) -> Result<Self, Fault> {
        let mut rows = Self {
            tokenizer: Tokenizer::new(text, dialect),
            null_value: options.null_value.as_deref(),
            width,
            cells: Vec::with_capacity(text.len() / 6),
            starts: Vec::new(),
            uneven: Vec::new(),
            empty: 0,
        };
        let last_content = text.trim_end_matches(['\r', '\n', '\x1a']).len();
        while !rows.tokenizer.is_at_end()
            && (options.keeps_empty_rows || rows.tokenizer.at < last_content)
        {
            let start = rows.tokenizer.at;
            let first = rows.cells.len();
            rows.tokenizer.record(&mut rows.cells)?;
            let own = &rows.cells[first..];
            let is_blank = |cell: &Cell| {
                !cell.is_quoted() && rows.tokenizer.text(*cell).trim_ascii_start().is_empty()
            };
            if own.iter().all(is_blank) {
                if !options.keeps_empty_rows {
                    rows.cells.truncate(first);
                    rows.empty += 1;
                    continue;
                }
            } else if own.len() < width
                || !own[width..].iter().all(|cell| rows.tokenizer.text(*cell).is_empty())
            {
                rows.uneven.push((
                    rows.starts.len(),
                    own.len(),
                    own.get(width..).unwrap_or_default().to_vec(),
                ));
            }
            rows.cells.resize(first + width, Cell::default());
            rows.starts.push(start as u32);
        }
        let may_have_marks = !options.keeps_formula_marks && text.contains('\'');
        if may_have_marks || options.trims_starts || options.trims_ends {
            rows.tidy_cells(options);
        }
        Ok(rows)
    }

    /// Trims whitespace as the options ask, and removes the apostrophes that escape formulas.
    fn tidy_cells(&mut self, options: &ReadOptions) {
        for cell in &mut self.cells {
            let whole = self.tokenizer.text(*cell);
            let mut text = whole;
            if options.trims_starts && !cell.is_quoted() {
                text = text.trim_ascii_start();
            }
            if !options.keeps_formula_marks && formulas::is_marked(text) {
                text = &text[1..];
            }
            cell.start += (whole.len() - text.len()) as u32;
            if options.trims_ends && !cell.is_quoted() {
                text = text.trim_ascii_end();
            }
            cell.length -= (whole.len() - text.len()) as u32;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline(always)]
    pub(super) fn value(&self, cell: Cell) -> Option<&str> {
        let text = self.tokenizer.text(cell);
        let is_marker = Some(text) == self.null_value;
        let is_null = if cell.is_quoted() {
            is_marker && text.is_empty()
        } else {
            is_marker || text.is_empty()
        };
        (!is_null).then_some(text)
    }

    pub(super) fn column(&self, index: usize) -> impl ExactSizeIterator<Item = Option<&str>> {
        self.cells.chunks_exact(self.width).map(move |row| self.value(row[index]))
    }

    pub(super) fn text(&self, row: usize, column: usize) -> &str {
        self.tokenizer.text(self.cells[row * self.width + column])
    }
}
