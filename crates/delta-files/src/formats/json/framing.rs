//! Finds the record boundaries in a JSON file, which is a sequence of values or one array.

use super::node::Node;
use super::non_finite;
use crate::chunks::{Fault, Framing};

/// The maximum nesting depth of JSON values. It is below the depth that `delta-log` allows for a
/// column's type, so that an inferred type is not too deep for a table.
pub(super) const MAX_DEPTH: usize = 30;

/// Finds where JSON records end. Replaces the brackets and commas of a top-level array with spaces,
/// so that its elements parse as a sequence of values.
#[derive(Default)]
pub(super) struct Records {
    /// The number of bytes of the incomplete record that have already been scanned.
    scanned: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    place: Place,
}

#[derive(Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    AmongValues,
    InArray,
    AfterArray,
}

impl Framing for Records {
    fn whole_records(&mut self, bytes: &mut [u8], is_last: bool) -> Result<usize, Fault> {
        let mut end = 0;
        let length = bytes.len();
        let fault = |at, problem: &str| Err(Fault(at, problem.to_owned()));
        for (at, byte) in bytes.iter_mut().enumerate().skip(self.scanned) {
            if self.is_in_string {
                match *byte {
                    b'\n' => return fault(at, "this is not valid JSON: a string is never closed"),
                    _ if self.is_escaped => self.is_escaped = false,
                    b'\\' => self.is_escaped = true,
                    b'"' => self.is_in_string = false,
                    _ => {}
                }
                continue;
            }
            if self.depth == 0 {
                self.place = match (*byte, &self.place) {
                    // Do not end a record at a carriage return, so that no chunk ends in the middle
                    // of a CRLF.
                    (b' ' | b'\t' | b'\r', _) => continue,
                    (b'\n', _) | (b',', Place::InArray) => {
                        (*byte, end) = (if *byte == b',' { b' ' } else { b'\n' }, at + 1);
                        continue;
                    }
                    (_, Place::AfterArray) => {
                        return fault(
                            at,
                            "something follows the array. A file is one array, or objects one after another",
                        );
                    }
                    (b'[', Place::Start) | (b']', Place::InArray) => {
                        self.place = if *byte == b'[' { Place::InArray } else { Place::AfterArray };
                        *byte = b' ';
                        continue;
                    }
                    (_, Place::InArray) => Place::InArray,
                    _ => Place::AmongValues,
                };
            }
            match *byte {
                b'"' => self.is_in_string = true,
                b'{' | b'[' if self.depth == MAX_DEPTH => {
                    return fault(
                        at,
                        &format!("values are nested more than {MAX_DEPTH} deep, the limit"),
                    );
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    end = if self.depth == 0 { at + 1 } else { end };
                }
                _ => {}
            }
        }
        if is_last && self.place == Place::InArray {
            return fault(length, "the array is never closed. Is the file cut short?");
        }
        let end = if is_last { length } else { end };
        self.scanned = length - end;
        Ok(end)
    }
}

/// Takes each line as an object or an array of objects, and replaces any other line with spaces.
pub(super) struct WellFormedLines;

fn is_well_formed(line: &str) -> bool {
    let is_object = |node: &Node| node.0.starts_with('{');
    Node::parse(&non_finite::quote(line)).is_some_and(|node| {
        is_object(&node) || node.elements().is_some_and(|all| all.iter().all(is_object))
    })
}

impl Framing for WellFormedLines {
    fn whole_records(&mut self, bytes: &mut [u8], is_last: bool) -> Result<usize, Fault> {
        let last_break = || memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1);
        let end = if is_last { bytes.len() } else { last_break() };
        let mut start = 0;
        for line in bytes[..end].split_mut(|byte| *byte == b'\n') {
            // Text in another encoding is an error later, and not a malformed record.
            if str::from_utf8(line).is_ok_and(|line| !is_well_formed(line)) {
                line.fill(b' ');
            }
            Records::default()
                .whole_records(line, true)
                .map_err(|Fault(at, problem)| Fault(start + at, problem))?;
            start += line.len() + 1;
        }
        Ok(end)
    }
}
